// What the kernels of a sweep share. src/engine/layout.rs describes the rows of their arrays.

const ENTRY_COUNT: u32 = Q * (Q + 1u) / 2u;
const SUM_COUNT: u32 = 2u * ENTRY_COUNT * (1u + ENTRY_COUNT);

alias Vector = array<f32, Q>;
// By rows. Arrays, unlike matrices, can be written by a loop index with every shader compiler.
alias Square = array<Vector, Q>;

struct Parameters {
    response_count: u32,
    stride: u32,
    p: u32,
    // The model's number of random columns, which may be zero.
    q: u32,
    group_count: u32,
    slice_count: u32,
    // Whether α is integrated out (REML, ARD) or maximised (ML).
    integrated: u32,
    has_prior: u32,
    correlated: u32,
    max_sweep_count: u32,
    // The multiplier of log σ² in F.
    df: f32,
    decrease_tolerance: f32,
    rounding_tolerance: f32,
    pivot_tolerance: f32,
    // For `compute_subject_outputs`: the entry of Δ to differentiate by, or ENTRY_COUNT for the random effects.
    direction: u32,
    // For `invert_system`: the responses in a workgroup, and the pivots of this launch.
    lane_count: u32,
    first_pivot: u32,
    end_pivot: u32,
}

// σ², d and V.
struct Point {
    residual_variance: f32,
    d: Vector,
    axes: Square,
}

@group(0) @binding(0) var<uniform> parameters: Parameters;

// The response of this thread.
var<private> response: u32;

fn locate_value(row: u32) -> u32 {
    return row * parameters.stride + response;
}

fn locate_corner() -> u32 {
    return compute_packed_index(parameters.p, parameters.p);
}

fn count_plane_rows() -> u32 {
    return (ENTRY_COUNT + Q) * parameters.group_count;
}

fn is_running() -> bool {
    return response < parameters.response_count && states[locate_value(STATUS)] == RUNNING;
}

fn load_point(first_row: u32) -> Point {
    var point = Point();
    point.residual_variance = states[locate_value(first_row)];
    for (var a = 0u; a < Q; a++) {
        point.d[a] = states[locate_value(first_row + 1u + a)];
        for (var b = 0u; b < Q; b++) {
            point.axes[a][b] = states[locate_value(first_row + 1u + Q + a * Q + b)];
        }
    }
    return point;
}

// The row and the column of a packed entry of Δ.
fn unpack_entry(entry: u32) -> vec2u {
    let row = u32(entry >= 1u) + u32(entry >= 3u);
    return vec2u(row, entry - compute_packed_index(row, 0u));
}

fn compute_dot(left: Vector, right: Vector) -> f32 {
    var sum = left[0] * right[0];
    for (var a = 1u; a < Q; a++) {
        sum = fma(left[a], right[a], sum);
    }
    return sum;
}

fn apply_matrix(matrix: Square, vector: Vector) -> Vector {
    var product = Vector();
    for (var a = 0u; a < Q; a++) {
        product[a] = compute_dot(matrix[a], vector);
    }
    return product;
}

fn transpose_matrix(matrix: Square) -> Square {
    var transposed = Square();
    for (var a = 0u; a < Q; a++) {
        for (var b = 0u; b < Q; b++) {
            transposed[a][b] = matrix[b][a];
        }
    }
    return transposed;
}
