// Dot products between the rows of two arrays, a thread for each product and four responses.
// The twin of `multiply_rows` in src/engine/cpu/product.rs.

struct Parameters {
    vector_count: u32,
    row_count: u32,
    depth: u32,
    left_stride: u32,
    right_stride: u32,
}

@group(0) @binding(0) var<uniform> parameters: Parameters;
@group(0) @binding(1) var<storage> first_rows: array<vec2u>;
@group(0) @binding(2) var<storage> left: array<vec4f>;
@group(0) @binding(3) var<storage> right: array<vec4f>;
@group(0) @binding(4) var<storage, read_write> output: array<vec4f>;

@compute @workgroup_size(LANE_COUNT, JOB_COUNT)
fn multiply_rows(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) workgroup_count: vec3u) {
    let row = get_job_index(id, workgroup_count);
    if id.x >= parameters.vector_count || row >= parameters.row_count {
        return;
    }
    var indices = first_rows[row] * parameters.vector_count + id.x;
    var sum = vec4f();
    for (var k = 0u; k < parameters.depth; k++) {
        sum = fma(left[indices.x], right[indices.y], sum);
        indices += vec2u(parameters.left_stride, parameters.right_stride) * parameters.vector_count;
    }
    output[row * parameters.vector_count + id.x] = sum;
}
