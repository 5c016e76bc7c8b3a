// S = Σ_i f_i s_i for every flip f. The twin of `sum_flipped_scores` in src/engine/cpu/flip.rs.
//
// A workgroup takes 32 responses of one column, and eight subjects at a time. It tabulates the 128 signed sums in
// which the eighth sign is plus; the other 128 are their negatives. A flip then costs one load for eight subjects.

const VECTOR_COUNT: u32 = 8u;
const SLOT_COUNT: u32 = 32u;
// Four flips share a word of `codes`.
const WORDS_PER_THREAD: u32 = FLIPS_PER_WORKGROUP / SLOT_COUNT / 4u;

struct Parameters {
    vector_count: u32,
    subject_count: u32,
    flip_count: u32,
}

@group(0) @binding(0) var<uniform> parameters: Parameters;
// A byte for each eight subjects and flip: the entry of the table, and in the top bit whether it is negated.
@group(0) @binding(1) var<storage> codes: array<u32>;
// Column, then subject.
@group(0) @binding(2) var<storage> scores: array<vec4f>;
// Column, then flip.
@group(0) @binding(3) var<storage, read_write> output: array<vec4f>;

var<workgroup> signed_sums: array<vec4f, 128u * VECTOR_COUNT>;

fn load_score(column: u32, subject: u32, vector: u32) -> vec4f {
    let row = column * parameters.subject_count + min(subject, parameters.subject_count - 1u);
    return select(vec4f(), scores[row * parameters.vector_count + vector], subject < parameters.subject_count);
}

// The four entries whose low five bits are `slot`.
fn compute_entries(column: u32, first_subject: u32, vector: u32, slot: u32) -> mat4x4f {
    var sum = load_score(column, first_subject + 7u, vector);
    for (var bit = 0u; bit < 5u; bit++) {
        sum = fma(load_score(column, first_subject + bit, vector), vec4f(select(1.0, -1.0, (slot >> bit & 1u) == 1u)), sum);
    }
    let sixth = load_score(column, first_subject + 5u, vector);
    let seventh = load_score(column, first_subject + 6u, vector);
    return mat4x4f(sum + sixth + seventh, sum - sixth + seventh, sum + sixth - seventh, sum - sixth - seventh);
}

// The signed sum of the code in the low byte of `word`, added to `sum`.
fn add_signed_sum(sum: vec4f, word: u32, lane: u32) -> vec4f {
    let sign = bitcast<f32>(((word << 24u) & 0x80000000u) | bitcast<u32>(1.0f));
    return fma(signed_sums[(word & 127u) * VECTOR_COUNT + lane], vec4f(sign), sum);
}

@compute @workgroup_size(VECTOR_COUNT, SLOT_COUNT)
fn sum_flipped_scores(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_id) local: vec3u) {
    let vector = min(group.y * VECTOR_COUNT + local.x, parameters.vector_count - 1u);
    let first_flip = group.x * FLIPS_PER_WORKGROUP + 4u * WORDS_PER_THREAD * local.y;
    var sums = array<vec4f, 4u * WORDS_PER_THREAD>();
    var first_word = first_flip / 4u;
    for (var subject = 0u; subject < parameters.subject_count; subject += 8u) {
        let entries = compute_entries(group.z, subject, vector, local.y);
        var words = array<u32, WORDS_PER_THREAD>();
        for (var index = 0u; index < WORDS_PER_THREAD; index++) {
            words[index] = codes[first_word + index];
        }
        first_word += FLIP_CHUNK / 4u;
        let first_entry = local.y * VECTOR_COUNT + local.x;
        workgroupBarrier();
        signed_sums[first_entry] = entries[0];
        signed_sums[first_entry + SLOT_COUNT * VECTOR_COUNT] = entries[1];
        signed_sums[first_entry + 2u * SLOT_COUNT * VECTOR_COUNT] = entries[2];
        signed_sums[first_entry + 3u * SLOT_COUNT * VECTOR_COUNT] = entries[3];
        workgroupBarrier();
        for (var index = 0u; index < WORDS_PER_THREAD; index++) {
            sums[4u * index] = add_signed_sum(sums[4u * index], words[index], local.x);
            sums[4u * index + 1u] = add_signed_sum(sums[4u * index + 1u], words[index] >> 8u, local.x);
            sums[4u * index + 2u] = add_signed_sum(sums[4u * index + 2u], words[index] >> 16u, local.x);
            sums[4u * index + 3u] = add_signed_sum(sums[4u * index + 3u], words[index] >> 24u, local.x);
        }
    }
    for (var index = 0u; index < 4u * WORDS_PER_THREAD; index++) {
        if first_flip + index < parameters.flip_count && vector == group.y * VECTOR_COUNT + local.x {
            output[(group.z * parameters.flip_count + first_flip + index) * parameters.vector_count + vector] = sums[index];
        }
    }
}
