// One Newton step on (log σ², Δ), a thread for each descent. The twin of src/engine/cpu/step.rs, which explains it.
//
// It has no line search, since f32 cannot measure the differences of F that one needs. The host refits slow descents.

const SIZE: u32 = 1u + ENTRY_COUNT;

alias Step = array<f32, SIZE>;
alias Hessian = array<Step, SIZE>;
alias Flags = array<bool, Q>;

@group(0) @binding(1) var<storage> system: array<f32>;
@group(0) @binding(2) var<storage> slice_sums: array<f32>;
@group(0) @binding(3) var<storage> fitted: array<f32>;
@group(0) @binding(4) var<storage> border: array<f32>;
@group(0) @binding(5) var<storage, read_write> states: array<f32>;

// What a sweep found at a point.
struct ObjectiveDerivatives {
    objective: f32,
    // σ², which the sweep may have moved to its optimum, and its logarithm relative to the unit variance.
    residual_variance: f32,
    log_variance: f32,
    // The expected and the observed rss/σ².
    rss: vec2f,
    condition: f32,
}

struct Proposal {
    step: Step,
    decrease: f32,
}

// The sums over subjects. The observed ones are divided by σ².
var<private> sums: array<f32, SUM_COUNT>;

// Compilers assume that there is no NaN, so only the bits can tell.
fn is_valid_objective(value: f32) -> bool {
    return (bitcast<u32>(value) & 0x7fffffffu) < bitcast<u32>(1e30f);
}

fn load_derivatives() -> ObjectiveDerivatives {
    let p = parameters.p;
    let corner = system[locate_value(locate_corner())];
    var found = ObjectiveDerivatives();
    found.residual_variance = select(corner / parameters.df, states[locate_value(TRIAL)], parameters.has_prior != 0u);
    found.log_variance = log(found.residual_variance / states[locate_value(UNIT_VARIANCE)]);
    found.rss = vec2f(parameters.df, corner / found.residual_variance);
    found.objective = found.log_variance * parameters.df + system[locate_value(locate_corner() + 1u)] + found.rss.y;
    if parameters.integrated != 0u {
        found.objective += system[locate_value(locate_corner() + 2u)];
    }
    if parameters.has_prior != 0u {
        var penalty = border[locate_value(2u * p + 1u)];
        for (var k = 0u; k < p; k++) {
            let weight = fitted[locate_value(count_plane_rows() + k)] - 2.0 * border[locate_value(p + 1u + k)];
            penalty += system[locate_value(compute_packed_index(p, k))] * weight;
        }
        found.rss += vec2f(found.residual_variance * fitted[locate_value(count_plane_rows() + p)], -penalty);
    }
    found.condition = RSS_CONDITION_WEIGHT * abs(system[locate_value(locate_corner() + 3u + p)] / corner);
    for (var k = 0u; k < p; k++) {
        let inflation = system[locate_value(compute_packed_index(k, k))] * system[locate_value(locate_corner() + 3u + k)];
        found.condition = max(found.condition, abs(inflation));
    }
    for (var slice = 0u; slice < parameters.slice_count; slice++) {
        for (var entry = 0u; entry < SUM_COUNT; entry++) {
            sums[entry] += slice_sums[locate_value(slice * SUM_COUNT + entry)];
        }
    }
    for (var entry = 0u; entry < SUM_COUNT; entry++) {
        if entry / ENTRY_COUNT == 1u || entry / ENTRY_COUNT >= 2u + ENTRY_COUNT {
            sums[entry] /= found.residual_variance;
        }
    }
    found.objective = select(3e38, found.objective, corner > 0.0 && found.log_variance > MIN_LOG_VARIANCE);
    return found;
}

fn store_point(first_row: u32, point: Point) {
    states[locate_value(first_row)] = point.residual_variance;
    for (var a = 0u; a < Q; a++) {
        states[locate_value(first_row + 1u + a)] = point.d[a];
        for (var b = 0u; b < Q; b++) {
            states[locate_value(first_row + 1u + Q + a * Q + b)] = point.axes[a][b];
        }
    }
}

// Zeroes entry (a, b) of the symmetric `matrix` by a Jacobi rotation, and rotates `axes` with it.
fn rotate_pair(matrix: ptr<function, Square>, axes: ptr<function, Square>, a: u32, b: u32) {
    let off = (*matrix)[a][b];
    let gap = (*matrix)[b][b] - (*matrix)[a][a];
    let root = sqrt(gap * gap + 4.0 * off * off);
    if off == 0.0 || root == 0.0 {
        return;
    }
    let tangent = 2.0 * off / (gap + select(root, -root, gap < 0.0));
    let cosine = inverseSqrt(1.0 + tangent * tangent);
    let rotation = mat2x2f(cosine, tangent * cosine, -tangent * cosine, cosine);
    (*matrix)[a][a] -= tangent * off;
    (*matrix)[b][b] += tangent * off;
    (*matrix)[a][b] = 0.0;
    (*matrix)[b][a] = 0.0;
    for (var c = 0u; c < Q; c++) {
        let axis = rotation * vec2f((*axes)[c][a], (*axes)[c][b]);
        (*axes)[c][a] = axis.x;
        (*axes)[c][b] = axis.y;
        if c != a && c != b {
            let row = rotation * vec2f((*matrix)[c][a], (*matrix)[c][b]);
            (*matrix)[a][c] = row.x;
            (*matrix)[c][a] = row.x;
            (*matrix)[b][c] = row.y;
            (*matrix)[c][b] = row.y;
        }
    }
}

// Diagonalises the part of `matrix` in the rows and columns that are not `skipped`.
fn diagonalise_matrix(matrix: ptr<function, Square>, axes: ptr<function, Square>, skipped: Flags) {
    for (var cycle = 0u; cycle < select(1u, 4u, Q == 3u); cycle++) {
        for (var entry = 0u; entry < ENTRY_COUNT; entry++) {
            let pair = unpack_entry(entry);
            if pair.x != pair.y && !skipped[pair.x] && !skipped[pair.y] {
                rotate_pair(matrix, axes, pair.x, pair.y);
            }
        }
    }
}

// Where several eigenvalues are zero their axes are free. This rotation aligns them with those of the gradient.
fn compute_null_rotation(d: Vector) -> Square {
    var gradient = Square();
    var rotation = Square();
    var skipped = Flags();
    for (var a = 0u; a < Q; a++) {
        rotation[a][a] = 1.0;
        skipped[a] = d[a] != 0.0 || parameters.correlated == 0u;
        for (var b = 0u; b < Q; b++) {
            gradient[a][b] = sums[compute_packed_index(a, b)] - sums[ENTRY_COUNT + compute_packed_index(a, b)];
        }
    }
    diagonalise_matrix(&gradient, &rotation, skipped);
    return rotation;
}

// The point after `step`, with any negative eigenvalue raised to zero.
fn move_point(base: Point, step: Step) -> Point {
    var delta = Square();
    var is_positive = Flags();
    for (var a = 0u; a < Q; a++) {
        for (var b = 0u; b < Q; b++) {
            delta[a][b] = step[1u + compute_packed_index(a, b)];
        }
        delta[a][a] += base.d[a];
        is_positive[a] = delta[a][a] > 0.0;
    }
    var axes = base.axes;
    diagonalise_matrix(&delta, &axes, Flags());
    var d = Vector();
    for (var a = 0u; a < Q; a++) {
        d[a] = select(0.0, max(delta[a][a], 0.0), is_positive[a]);
    }
    return Point(base.residual_variance * exp(step[0]), d, axes);
}

// Entry (a, b) of G times entry (c, d) of K, summed over subjects.
fn get_product(kind: u32, a: u32, b: u32, c: u32, d: u32) -> f32 {
    return sums[(2u + kind * ENTRY_COUNT + compute_packed_index(a, b)) * ENTRY_COUNT + compute_packed_index(c, d)];
}

// The matrix [rss, tr(E K); tr(E K), Σ tr(E G E' K)] over the directions E of the entries of Δ after `rotation`.
// K is G̃ if `kind` is 0, and ee'/σ² if it is 1.
fn compute_curvature(rotation: Square, rss: f32, kind: u32) -> Hessian {
    var directions = Hessian();
    var unrotated = Hessian();
    for (var m = 0u; m < ENTRY_COUNT; m++) {
        for (var n = 0u; n < ENTRY_COUNT; n++) {
            let a = unpack_entry(m).x;
            let b = unpack_entry(m).y;
            let c = unpack_entry(n).x;
            let d = unpack_entry(n).y;
            // A direction is e_a e_b' + e_b e_a', which counts a diagonal entry twice.
            let halves = select(1.0, 0.5, a == b) * select(1.0, 0.5, c == d);
            directions[m][n] = halves * (rotation[c][a] * rotation[d][b] + rotation[c][b] * rotation[d][a]);
            unrotated[m][n] = get_product(kind, b, c, a, d) + get_product(kind, b, d, a, c)
                + get_product(kind, a, c, b, d) + get_product(kind, a, d, b, c);
        }
    }
    var hessian = Hessian();
    hessian[0][0] = rss;
    for (var m = 0u; m < ENTRY_COUNT; m++) {
        for (var j = 0u; j < ENTRY_COUNT; j++) {
            hessian[0][1u + m] += 2.0 * directions[m][j] * sums[kind * ENTRY_COUNT + j];
            var half_rotated = 0.0;
            for (var k = 0u; k < ENTRY_COUNT; k++) {
                half_rotated += unrotated[j][k] * directions[m][k];
            }
            for (var n = 0u; n < ENTRY_COUNT; n++) {
                hessian[1u + m][1u + n] += half_rotated * directions[n][j];
            }
        }
        hessian[1u + m][0] = hessian[0][1u + m];
    }
    return hessian;
}

// The minimum of the quadratic model with the `held` eigenvalues at zero. It leaves the Hessian on that face in
// `hessian`, and returns whether every free direction has curvature.
fn solve_face(d: Vector, gradient: Step, hessian: ptr<function, Hessian>, held: Flags, step: ptr<function, Step>) -> bool {
    var is_free = array<bool, SIZE>();
    is_free[0] = true;
    for (var m = 1u; m < SIZE; m++) {
        let a = unpack_entry(m - 1u).x;
        let b = unpack_entry(m - 1u).y;
        let spread = select(d[a], 0.0, held[a]) + select(d[b], 0.0, held[b]);
        if a == b {
            is_free[m] = !held[a] && a < parameters.q;
            (*step)[m] = select(-d[a], 0.0, is_free[m]);
        } else {
            is_free[m] = parameters.correlated != 0u && spread > 0.0;
            if is_free[m] && held[a] != held[b] {
                // The face is curved: a covariance x with a held direction gives that direction a variance x²/d.
                let slope = select(gradient[1u + compute_packed_index(b, b)], gradient[1u + compute_packed_index(a, a)], held[a]);
                (*hessian)[m][m] += 2.0 * max(slope, 0.0) / spread;
            }
        }
    }
    var matrix = *hessian;
    var right = Step();
    for (var m = 0u; m < SIZE; m++) {
        right[m] = -gradient[m];
        for (var n = 0u; n < SIZE; n++) {
            right[m] -= matrix[m][n] * (*step)[n];
        }
    }
    var is_curved = true;
    for (var k = 0u; k < SIZE; k++) {
        let is_flat = is_free[k] && matrix[k][k] <= parameters.pivot_tolerance * abs((*hessian)[k][k]);
        is_curved = is_curved && !is_flat;
        // The inverse pivot replaces the pivot. Zero leaves the parameter out.
        matrix[k][k] = select(0.0, 1.0 / matrix[k][k], is_free[k] && !is_flat);
        for (var m = k + 1u; m < SIZE; m++) {
            let multiplier = matrix[k][m] * matrix[k][k];
            right[m] -= multiplier * right[k];
            for (var n = m; n < SIZE; n++) {
                matrix[m][n] -= multiplier * matrix[k][n];
            }
        }
    }
    for (var done = 0u; done < SIZE; done++) {
        let k = SIZE - 1u - done;
        for (var n = k + 1u; n < SIZE; n++) {
            right[k] -= matrix[k][n] * right[n];
        }
        right[k] *= matrix[k][k];
        (*step)[k] += right[k];
    }
    return is_curved;
}

// Tries each set of eigenvalues held at zero, the present one first, until one is optimal.
// With `regularise`, a direction without curvature is left out; without, it rules the set out.
fn minimise_model(d: Vector, gradient: Step, given: Hessian, regularise: bool) -> Proposal {
    var best = Proposal();
    for (var change = 0u; change < 1u << Q; change++) {
        var held = Flags();
        for (var a = 0u; a < Q; a++) {
            held[a] = (d[a] == 0.0) != ((change >> a & 1u) == 1u);
        }
        var hessian = given;
        var step = Step();
        if !solve_face(d, gradient, &hessian, held, &step) && !regularise {
            continue;
        }
        var reach = 1.0;
        for (var a = 0u; a < Q; a++) {
            let own = step[1u + compute_packed_index(a, a)];
            if own < -d[a] {
                reach = min(reach, -d[a] / own);
            }
        }
        for (var m = 0u; m < SIZE; m++) {
            step[m] *= reach;
        }
        var gradient_after = gradient;
        var decrease = 0.0;
        var linear = 0.0;
        for (var m = 0u; m < SIZE; m++) {
            for (var n = 0u; n < SIZE; n++) {
                gradient_after[m] += hessian[m][n] * step[n];
            }
            decrease -= 0.5 * step[m] * (gradient[m] + gradient_after[m]);
            linear -= step[m] * gradient[m];
        }
        decrease = min(decrease, linear);
        if decrease > best.decrease {
            best = Proposal(step, decrease);
        }
        var is_optimal = reach == 1.0 && decrease >= 0.0;
        for (var a = 0u; a < Q; a++) {
            is_optimal = is_optimal && (!held[a] || gradient_after[1u + compute_packed_index(a, a)] >= 0.0);
        }
        if is_optimal {
            break;
        }
    }
    return best;
}

// The step from the eigenvalues `d`, and the decrease of F that it predicts.
fn compute_newton_step(d: Vector, rotation: Square, rss: vec2f) -> Proposal {
    let expected = compute_curvature(rotation, rss.x, 0u);
    var observed = compute_curvature(rotation, rss.y, 1u);
    var gradient = Step();
    for (var m = 0u; m < SIZE; m++) {
        gradient[m] = expected[0][m] - observed[0][m];
    }
    for (var m = 1u; m < SIZE; m++) {
        for (var n = 1u; n < SIZE; n++) {
            observed[m][n] = 2.0 * observed[m][n] - expected[m][n];
        }
    }
    var proposal = minimise_model(d, gradient, expected, true);
    if proposal.decrease < OBSERVED_HESSIAN_THRESHOLD {
        let newton = minimise_model(d, gradient, observed, false);
        if newton.decrease > 0.1 * proposal.decrease && newton.decrease < 50.0 * proposal.decrease {
            proposal = Proposal(newton.step, max(newton.decrease, proposal.decrease));
        }
    }
    let damping = max(0.5 * abs(proposal.step[0]), 1.0);
    var derivative = 0.0;
    for (var m = 0u; m < SIZE; m++) {
        proposal.step[m] /= damping;
        derivative -= proposal.step[m] * gradient[m];
    }
    proposal.decrease = max(proposal.decrease, 0.5 * derivative);
    return proposal;
}

@compute @workgroup_size(LANE_COUNT)
fn advance_descents(@builtin(global_invocation_id) id: vec3u) {
    response = id.x;
    if !is_running() {
        return;
    }
    let found = load_derivatives();
    let sweep_count = states[locate_value(SWEEP_COUNT)] + 1.0;
    let is_first = sweep_count == 1.0;
    // F is a sum of terms of about this size, and is known no better than they are.
    let rounding = parameters.rounding_tolerance * (4.0 + abs(found.log_variance));
    let is_valid = is_valid_objective(found.objective);
    var status = select(RUNNING, STOPPED, sweep_count >= f32(parameters.max_sweep_count) || (is_first && !is_valid));
    var base = load_point(BASE);
    var step = Step();
    if is_first || (is_valid && found.objective <= states[locate_value(OBJECTIVE)] + rounding) {
        base = load_point(TRIAL);
        base.residual_variance = found.residual_variance;
        let rotation = compute_null_rotation(base.d);
        for (var a = 0u; a < Q; a++) {
            base.axes[a] = apply_matrix(transpose_matrix(rotation), base.axes[a]);
        }
        let proposal = compute_newton_step(base.d, rotation, found.rss);
        step = proposal.step;
        if is_valid && proposal.decrease < parameters.decrease_tolerance {
            status = CONVERGED;
        } else if proposal.decrease < PRUNE_THRESHOLD && found.objective > states[locate_value(BEST_OBJECTIVE)] {
            status = STOPPED;
        }
        states[locate_value(OBJECTIVE)] = found.objective;
        states[locate_value(CONDITION)] = found.condition;
    } else {
        for (var m = 0u; m < SIZE; m++) {
            step[m] = BACKTRACKING_FACTOR * states[locate_value(STEP + m)];
        }
    }
    for (var m = 0u; m < SIZE; m++) {
        states[locate_value(STEP + m)] = step[m];
    }
    let trial = move_point(base, step);
    if status == CONVERGED {
        base = trial;
    }
    store_point(TRIAL, trial);
    store_point(BASE, base);
    states[locate_value(STATUS)] = status;
    states[locate_value(SWEEP_COUNT)] = sweep_count;
}
