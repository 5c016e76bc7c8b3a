// From scans to summaries, a thread for each response and chunk of subjects. The twin of src/engine/cpu/project.rs.

struct Parameters {
    response_count: u32,
    stride: u32,
    // The chunks whose scans are in `scans`, the first of those scans, and the values in each.
    first_chunk: u32,
    chunk_count: u32,
    first_scan: u32,
    column_count: u32,
    q: u32,
    // The row of the first chunk's residual norm.
    dimension: u32,
    uses_normals: u32,
}

struct SubjectBasis {
    first_scan: u32,
    scan_count: u32,
    first_within_row: u32,
    within_count: u32,
    first_weight: u32,
}

@group(0) @binding(0) var<uniform> parameters: Parameters;
// The first subject of each chunk, and the end of the last.
@group(0) @binding(1) var<storage> chunks: array<u32>;
@group(0) @binding(2) var<storage> subjects: array<SubjectBasis>;
@group(0) @binding(3) var<storage> directions: array<f32>;
@group(0) @binding(4) var<storage> normals: array<vec4f>;
@group(0) @binding(5) var<storage> scans: array<f32>;
@group(0) @binding(6) var<storage, read_write> summaries: array<f32>;

fn load_value(scan: u32, response: u32) -> f32 {
    let first = (scan - parameters.first_scan) * parameters.column_count;
    if parameters.uses_normals == 0u {
        return scans[first + response];
    }
    let index = first + 3u * response;
    return dot(normals[response].xyz, vec3f(scans[index], scans[index + 1u], scans[index + 2u]));
}

fn locate_row(subject: u32, basis: SubjectBasis, direction: u32) -> u32 {
    let q = parameters.q;
    return select(basis.first_within_row + direction - q, subject * q + direction, direction < q) * parameters.stride;
}

@compute @workgroup_size(LANE_COUNT, JOB_COUNT)
fn project_scans(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) workgroup_count: vec3u) {
    let response = id.x;
    let job = get_job_index(id, workgroup_count);
    if response >= parameters.response_count || job >= parameters.chunk_count {
        return;
    }
    let chunk = parameters.first_chunk + job;
    var squares = 0.0;
    for (var subject = chunks[chunk]; subject < chunks[chunk + 1u]; subject++) {
        let basis = subjects[subject];
        let direction_count = parameters.q + basis.within_count;
        for (var direction = 0u; direction < direction_count; direction++) {
            let first_weight = basis.first_weight + direction * basis.scan_count;
            var sum = 0.0;
            for (var scan = 0u; scan < basis.scan_count; scan++) {
                sum += directions[first_weight + scan] * load_value(basis.first_scan + scan, response);
            }
            summaries[locate_row(subject, basis, direction) + response] = sum;
        }
        for (var scan = 0u; scan < basis.scan_count; scan++) {
            var residual = load_value(basis.first_scan + scan, response);
            for (var direction = 0u; direction < direction_count; direction++) {
                let weight = directions[basis.first_weight + direction * basis.scan_count + scan];
                residual -= weight * summaries[locate_row(subject, basis, direction) + response];
            }
            squares += residual * residual;
        }
    }
    summaries[(parameters.dimension + chunk) * parameters.stride + response] = sqrt(squares);
}
