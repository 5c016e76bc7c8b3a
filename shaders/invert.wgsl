// Symmetric Gauss–Jordan elimination of each response's bordered matrix. The twin of src/engine/cpu/invert.rs.
//
// The matrix stays in storage memory, so p has no limit from workgroup memory. The threads of a response share its rows,
// and a large matrix takes several launches.

@group(0) @binding(1) var<storage> matrices: array<f32>;
@group(0) @binding(2) var<storage> border: array<f32>;
@group(0) @binding(3) var<storage> states: array<f32>;
@group(0) @binding(4) var<storage, read_write> system: array<f32>;

// The pivot's column, for each response of the workgroup.
var<workgroup> pivot_column: array<f32, PIVOT_CAPACITY>;

// Adds the part within subjects and the prior to one row.
fn complete_row(row: u32) {
    let p = parameters.p;
    let residual_variance = states[locate_value(TRIAL)];
    for (var column = 0u; column <= row; column++) {
        let entry = compute_packed_index(row, column);
        var value = system[locate_value(entry)];
        if row < p {
            value += matrices[entry];
            if parameters.has_prior != 0u {
                value += residual_variance * matrices[compute_packed_index(p, 0u) + entry];
            }
        } else {
            value += border[locate_value(column)];
            if parameters.has_prior != 0u {
                value += residual_variance * border[locate_value(p + 1u + column)];
            }
        }
        system[locate_value(entry)] = value;
        if column == row {
            system[locate_value(locate_corner() + 3u + row)] = value;
        }
    }
}

fn eliminate_row(row: u32, k: u32, lane: u32) {
    let inverse = 1.0 / pivot_column[k * parameters.lane_count + lane];
    let multiplier = pivot_column[row * parameters.lane_count + lane] * inverse;
    // Indicator columns come first, and leave most rows as they are.
    if multiplier == 0.0 {
        return;
    }
    var index = locate_value(compute_packed_index(row, 0u));
    for (var column = 0u; column <= row; column++) {
        let other = pivot_column[column * parameters.lane_count + lane];
        let updated = select(system[index] - multiplier * other, multiplier, column == k);
        system[index] = select(updated, select(other * inverse, -inverse, column == k), row == k);
        index += parameters.stride;
    }
}

@compute @workgroup_size(LANE_COUNT * JOB_COUNT)
fn invert_system(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    let lane = thread % parameters.lane_count;
    response = group.x * parameters.lane_count + lane;
    let row_step = LANE_COUNT * JOB_COUNT / parameters.lane_count;
    let first_row = select(parameters.p + 1u, thread / parameters.lane_count, is_running());
    var log_determinant = 0.0;
    if parameters.first_pivot == 0u {
        for (var row = first_row; row <= parameters.p; row += row_step) {
            complete_row(row);
        }
    } else if first_row == 0u {
        log_determinant = system[locate_value(locate_corner() + 2u)];
    }
    for (var k = parameters.first_pivot; k < parameters.end_pivot; k++) {
        storageBarrier();
        workgroupBarrier();
        for (var row = first_row; row <= parameters.p; row += row_step) {
            pivot_column[row * parameters.lane_count + lane] = system[locate_value(compute_packed_index(row, k))];
        }
        storageBarrier();
        workgroupBarrier();
        let pivot = pivot_column[k * parameters.lane_count + lane];
        // The logarithm of a pivot that is not positive is undefined. The step rejects an F as large as this.
        log_determinant += select(3e38, log(pivot), pivot > 0.0);
        for (var row = first_row; row <= parameters.p; row += row_step) {
            eliminate_row(row, k, lane);
        }
    }
    if first_row == 0u && is_running() {
        system[locate_value(locate_corner() + 2u)] = log_determinant;
    }
}
