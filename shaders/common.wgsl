// What all kernels share. The host prepends Q (random columns) and the constants of src/engine/layout.rs.
//
// An array has rows of `stride` values, one for each response, so that neighbouring threads load neighbouring values.
// Sizes are uniforms: one pipeline serves every study. The notation is that of docs/model.md.

// The usual workgroup has LANE_COUNT responses, or vectors of them, for each of JOB_COUNT jobs.
fn get_job_index(id: vec3u, workgroup_count: vec3u) -> u32 {
    return id.z * workgroup_count.y * JOB_COUNT + id.y;
}

fn compute_packed_index(row: u32, column: u32) -> u32 {
    let last = max(row, column);
    return last * (last + 1u) / 2u + min(row, column);
}
