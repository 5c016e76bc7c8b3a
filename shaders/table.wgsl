// The product of a block-sparse table with an array. The twin of src/engine/cpu/product.rs.
//
// A thread sums one block of eight rows for four responses. Where a table has few, long blocks, the jobs of a workgroup
// share one block's entries instead.

struct Parameters {
    // The stride of both arrays, in vectors.
    vector_count: u32,
    block_count: u32,
    shares_blocks: u32,
    accumulates: u32,
    squares_input: u32,
}

struct Block {
    first_entry: u32,
    end_entry: u32,
    row_count: u32,
    rows: array<u32, 8>,
}

// Four output rows of four responses each, twice.
struct Sums {
    low: mat4x4f,
    high: mat4x4f,
}

@group(0) @binding(0) var<uniform> parameters: Parameters;
@group(0) @binding(1) var<storage> blocks: array<Block>;
@group(0) @binding(2) var<storage> input_rows: array<u32>;
@group(0) @binding(3) var<storage> weights: array<vec4f>;
@group(0) @binding(4) var<storage> input: array<vec4f>;
@group(0) @binding(5) var<storage, read_write> output: array<vec4f>;

var<workgroup> partial_sums: array<vec4f, 4u * JOB_COUNT * LANE_COUNT>;

fn add_outer_product(sum: mat4x4f, values: vec4f, own: vec4f) -> mat4x4f {
    return mat4x4f(
        fma(values, own.xxxx, sum[0]), fma(values, own.yyyy, sum[1]),
        fma(values, own.zzzz, sum[2]), fma(values, own.wwww, sum[3]),
    );
}

fn load_input(entry: u32, vector: u32) -> vec4f {
    return input[input_rows[entry] * parameters.vector_count + vector];
}

fn add_entry(sums: Sums, entry: u32, given: vec4f) -> Sums {
    var values = given;
    if parameters.squares_input != 0u {
        values *= given;
    }
    return Sums(
        add_outer_product(sums.low, values, weights[2u * entry]),
        add_outer_product(sums.high, values, weights[2u * entry + 1u]),
    );
}

fn sum_entries(first: u32, end: u32, vector: u32) -> Sums {
    var sums = Sums();
    var entry = first;
    // Four loads are in flight at once.
    for (; entry + 4u <= end; entry += 4u) {
        let values = mat4x4f(
            load_input(entry, vector), load_input(entry + 1u, vector),
            load_input(entry + 2u, vector), load_input(entry + 3u, vector),
        );
        sums = add_entry(add_entry(sums, entry, values[0]), entry + 1u, values[1]);
        sums = add_entry(add_entry(sums, entry + 2u, values[2]), entry + 3u, values[3]);
    }
    for (; entry < end; entry++) {
        sums = add_entry(sums, entry, load_input(entry, vector));
    }
    return sums;
}

fn store_row(block: u32, slot: u32, vector: u32, sum: vec4f) {
    if slot < blocks[block].row_count && vector < parameters.vector_count {
        let index = blocks[block].rows[slot] * parameters.vector_count + vector;
        var total = sum;
        if parameters.accumulates != 0u {
            total += output[index];
        }
        output[index] = total;
    }
}

// Stores four rows from `first_slot` on, after summing them over the workgroup's jobs if those share the block.
fn store_rows(block: u32, first_slot: u32, vector: u32, local: vec3u, sums: mat4x4f) {
    if parameters.shares_blocks == 0u {
        if block < parameters.block_count {
            store_row(block, first_slot, vector, sums[0]);
            store_row(block, first_slot + 1u, vector, sums[1]);
            store_row(block, first_slot + 2u, vector, sums[2]);
            store_row(block, first_slot + 3u, vector, sums[3]);
        }
    } else {
        let index = 4u * local.y * LANE_COUNT + local.x;
        workgroupBarrier();
        partial_sums[index] = sums[0];
        partial_sums[index + LANE_COUNT] = sums[1];
        partial_sums[index + 2u * LANE_COUNT] = sums[2];
        partial_sums[index + 3u * LANE_COUNT] = sums[3];
        workgroupBarrier();
        if local.y < 4u {
            var total = vec4f();
            for (var job = 0u; job < JOB_COUNT; job++) {
                total += partial_sums[(4u * job + local.y) * LANE_COUNT + local.x];
            }
            store_row(block, first_slot + local.y, vector, total);
        }
    }
}

// Blocks run fastest, so that neighbouring workgroups find the same input in the cache.
@compute @workgroup_size(LANE_COUNT, JOB_COUNT)
fn apply_table(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_id) local: vec3u) {
    let vector = group.y * LANE_COUNT + local.x;
    let block = select(group.x * JOB_COUNT + local.y, group.x, parameters.shares_blocks != 0u);
    var sums = Sums();
    if block < parameters.block_count && vector < parameters.vector_count {
        var first = blocks[block].first_entry;
        var end = blocks[block].end_entry;
        if parameters.shares_blocks != 0u {
            let share = (end - first + JOB_COUNT - 1u) / JOB_COUNT;
            first += local.y * share;
            end = min(end, first + share);
        }
        sums = sum_entries(first, end, vector);
    }
    store_rows(block, 0u, vector, local, sums.low);
    store_rows(block, 4u, vector, local, sums.high);
}
