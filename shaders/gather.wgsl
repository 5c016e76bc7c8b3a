// Copies the chosen responses of one array to another, a thread for each value.

struct Parameters {
    response_count: u32,
    row_count: u32,
    stride: u32,
    // The indices that `source` holds.
    source_first: u32,
    source_count: u32,
    source_stride: u32,
}

@group(0) @binding(0) var<uniform> parameters: Parameters;
@group(0) @binding(1) var<storage> indices: array<u32>;
@group(0) @binding(2) var<storage> source: array<f32>;
@group(0) @binding(3) var<storage, read_write> output: array<f32>;

@compute @workgroup_size(LANE_COUNT, JOB_COUNT)
fn gather_responses(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) workgroup_count: vec3u) {
    let row = get_job_index(id, workgroup_count);
    if id.x >= parameters.response_count || row >= parameters.row_count {
        return;
    }
    // An index before the first wraps around.
    let index = indices[id.x] - parameters.source_first;
    if index < parameters.source_count {
        output[row * parameters.stride + id.x] = source[row * parameters.source_stride + index];
    }
}
