// From flipped sums to z, and to each flip's sum and maximum of z². A workgroup takes one flip of a tile of responses.
// The twin of `reduce_flips` in src/engine/cpu/flip.rs.

struct Parameters {
    vector_count: u32,
    rank: u32,
    flip_count: u32,
    map_count: u32,
    // The index in `totals` of the first of these flips.
    first_total: u32,
}

// The sum is a 64-bit integer in units of 2⁻²⁰, so the order of the workgroups cannot change it.
// The bits of a float that is not negative sort as it does.
struct Total {
    low: atomic<u32>,
    high: atomic<u32>,
    maximum: atomic<u32>,
}

@group(0) @binding(0) var<uniform> parameters: Parameters;
@group(0) @binding(1) var<storage> factors: array<f32>;
@group(0) @binding(2) var<storage> sums: array<vec4f>;
@group(0) @binding(3) var<storage> score_squares: array<vec4f>;
@group(0) @binding(4) var<storage> mask: array<vec4f>;
@group(0) @binding(5) var<storage, read_write> totals: array<Total>;
@group(0) @binding(6) var<storage, read_write> maps: array<vec4f>;

var<workgroup> partial_totals: array<vec3u, LANE_COUNT>;

fn merge_totals(left: vec3u, right: vec3u) -> vec3u {
    let low = left.x + right.x;
    return vec3u(low, left.y + right.y + u32(low < left.x), max(left.z, right.z));
}

fn compute_total(flip: u32, vector: u32) -> vec3u {
    let is_included = (mask[vector] > vec4f()) & (score_squares[vector] > vec4f());
    let scale = sqrt(f32(parameters.rank) / score_squares[vector]);
    var factor = flip * compute_packed_index(parameters.rank, 0u);
    var z = vec4f();
    var square = vec4f();
    for (var j = 0u; j < parameters.rank; j++) {
        z = vec4f();
        for (var k = 0u; k <= j; k++) {
            z += sums[(k * parameters.flip_count + flip) * parameters.vector_count + vector] * factors[factor];
            factor++;
        }
        z = select(vec4f(), z * scale, is_included);
        square += z * z;
    }
    if flip < parameters.map_count {
        maps[flip * parameters.vector_count + vector] = select(sqrt(square), z, parameters.rank == 1u);
    }
    let scaled = dot(square, vec4f(1.0)) / 4096.0;
    let largest = max(square.xy, square.zw);
    return vec3u(u32(fract(scaled) * 4294967296.0), u32(scaled), bitcast<u32>(max(largest.x, largest.y)));
}

@compute @workgroup_size(LANE_COUNT)
fn reduce_flips(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    var total = vec3u();
    let end = min((group.x + 1u) * REDUCTION_TILE, parameters.vector_count);
    for (var vector = group.x * REDUCTION_TILE + thread; vector < end; vector += LANE_COUNT) {
        total = merge_totals(total, compute_total(group.y, vector));
    }
    partial_totals[thread] = total;
    workgroupBarrier();
    if thread == 0u {
        for (var other = 1u; other < LANE_COUNT; other++) {
            total = merge_totals(total, partial_totals[other]);
        }
        let index = parameters.first_total + group.y;
        let previous = atomicAdd(&totals[index].low, total.x);
        atomicAdd(&totals[index].high, total.y + u32(previous + total.x < previous));
        atomicMax(&totals[index].maximum, total.z);
    }
}
