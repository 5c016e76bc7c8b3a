// The two passes of a sweep, a thread for each response and slice of groups. The twin of src/engine/cpu/sweep.rs.

struct Group {
    first_member: u32,
    end_member: u32,
    is_factored: u32,
}

// A symmetric matrix and a vector of one group or subject.
struct Terms {
    matrix: Square,
    vector: Vector,
}

// A subject in the second pass: G, e = P'W(u − Uδ), and the link from its group's terms to its own.
struct Subject {
    g: Square,
    e: Vector,
    link: Square,
}

// The first group of each slice, and the end of the last.
@group(0) @binding(1) var<storage> slices: array<u32>;
@group(0) @binding(2) var<storage> groups: array<Group>;
// For each member of a group: its subject, and its R by rows with the determinant.
@group(0) @binding(3) var<storage> members: array<u32>;
@group(0) @binding(4) var<storage> factors: array<f32>;
@group(0) @binding(5) var<storage> summaries: array<f32>;
@group(0) @binding(6) var<storage> states: array<f32>;
@group(0) @binding(7) var<storage> fitted: array<f32>;
@group(0) @binding(8) var<storage, read_write> output: array<f32>;

fn load_weight(member: u32, point: Point) -> Weight {
    let first = member * (Q * Q + 1u);
    var r = Square();
    for (var entry = 0u; entry < Q * Q; entry++) {
        r[entry / Q][entry % Q] = factors[first + entry];
    }
    return compute_weight(r, compute_orientation(point.axes) * factors[first + Q * Q], point);
}

fn load_summary(member: u32) -> Vector {
    var u = Vector();
    for (var a = 0u; a < Q; a++) {
        u[a] = summaries[locate_value(members[member] * Q + a)];
    }
    return u;
}

fn add_terms(sum: Terms, terms: Terms) -> Terms {
    var total = sum;
    for (var a = 0u; a < Q; a++) {
        total.vector[a] += terms.vector[a];
        for (var b = 0u; b < Q; b++) {
            total.matrix[a][b] += terms.matrix[a][b];
        }
    }
    return total;
}

fn transform_terms(map: Square, terms: Terms) -> Terms {
    return Terms(transform_symmetric(map, terms.matrix), apply_matrix(map, terms.vector));
}

// Stores a group's features. Those of a factored group are given in the eigenbasis.
fn store_features(group: u32, point: Point, given: Terms) {
    var terms = given;
    if groups[group].is_factored != 0u {
        terms = transform_terms(point.axes, given);
    }
    for (var entry = 0u; entry < ENTRY_COUNT; entry++) {
        let pair = unpack_entry(entry);
        output[locate_value(entry * parameters.group_count + group)] = terms.matrix[pair.x][pair.y];
    }
    for (var a = 0u; a < Q; a++) {
        output[locate_value((ENTRY_COUNT + a) * parameters.group_count + group)] = terms.vector[a];
    }
}

// A group's D A D' and D δ, in the eigenbasis if it is factored.
fn load_fitted(group: u32, point: Point) -> Terms {
    var terms = Terms();
    for (var entry = 0u; entry < ENTRY_COUNT; entry++) {
        let pair = unpack_entry(entry);
        let value = fitted[locate_value(entry * parameters.group_count + group)];
        terms.matrix[pair.x][pair.y] = select(0.0, value, parameters.integrated != 0u);
        terms.matrix[pair.y][pair.x] = terms.matrix[pair.x][pair.y];
    }
    for (var a = 0u; a < Q; a++) {
        terms.vector[a] = fitted[locate_value((ENTRY_COUNT + a) * parameters.group_count + group)];
    }
    if groups[group].is_factored != 0u {
        return transform_terms(transpose_matrix(point.axes), terms);
    }
    return terms;
}

fn load_subject(group: Group, member: u32, point: Point, group_fit: Vector) -> Subject {
    let weight = load_weight(member, point);
    var subject = Subject(weight.g, apply_matrix(weight.link, load_summary(member)), weight.link);
    if group.is_factored != 0u {
        subject.link = weight.g;
    }
    for (var a = 0u; a < Q; a++) {
        subject.e[a] -= compute_dot(subject.link[a], group_fit);
    }
    return subject;
}

@compute @workgroup_size(LANE_COUNT, JOB_COUNT)
fn compute_weights(@builtin(global_invocation_id) id: vec3u) {
    response = id.x;
    if id.y >= parameters.slice_count || !is_running() {
        return;
    }
    let point = load_point(TRIAL);
    var squares = 0.0;
    var log_determinant = 0.0;
    for (var index = slices[id.y]; index < slices[id.y + 1u]; index++) {
        let group = groups[index];
        var sum = Terms();
        for (var member = group.first_member; member < group.end_member; member++) {
            let u = load_summary(member);
            let weight = load_weight(member, point);
            let weighted = apply_matrix(weight.w, u);
            squares += compute_dot(weighted, u);
            log_determinant += log(weight.determinant);
            if group.is_factored != 0u {
                sum = add_terms(sum, Terms(weight.g, apply_matrix(weight.link, u)));
            } else {
                sum = Terms(weight.w, weighted);
            }
        }
        store_features(index, point, sum);
    }
    output[locate_value(count_plane_rows() + id.y)] = squares;
    output[locate_value(count_plane_rows() + parameters.slice_count + id.y)] = log_determinant;
}

@compute @workgroup_size(LANE_COUNT, JOB_COUNT)
fn sum_derivatives(@builtin(global_invocation_id) id: vec3u) {
    response = id.x;
    if id.y >= parameters.slice_count || !is_running() {
        return;
    }
    let point = load_point(TRIAL);
    var sums = array<f32, SUM_COUNT>();
    for (var index = slices[id.y]; index < slices[id.y + 1u]; index++) {
        let group = groups[index];
        let group_fit = load_fitted(index, point);
        for (var member = group.first_member; member < group.end_member; member++) {
            let subject = load_subject(group, member, point, group_fit.vector);
            let adjustment = transform_symmetric(subject.link, group_fit.matrix);
            for (var entry = 0u; entry < ENTRY_COUNT; entry++) {
                let pair = unpack_entry(entry);
                let expected = subject.g[pair.x][pair.y] - adjustment[pair.x][pair.y];
                let observed = subject.e[pair.x] * subject.e[pair.y];
                sums[entry] += expected;
                sums[ENTRY_COUNT + entry] += observed;
                for (var other = 0u; other < ENTRY_COUNT; other++) {
                    let g = subject.g[unpack_entry(other).x][unpack_entry(other).y];
                    sums[(2u + other) * ENTRY_COUNT + entry] += g * expected;
                    sums[(2u + ENTRY_COUNT + other) * ENTRY_COUNT + entry] += g * observed;
                }
            }
        }
    }
    for (var entry = 0u; entry < SUM_COUNT; entry++) {
        output[locate_value(id.y * SUM_COUNT + entry)] = sums[entry];
    }
}

@compute @workgroup_size(LANE_COUNT, JOB_COUNT)
fn compute_subject_outputs(@builtin(global_invocation_id) id: vec3u) {
    response = id.x;
    if id.y >= parameters.slice_count || !is_running() {
        return;
    }
    let point = load_point(TRIAL);
    let is_derivative = parameters.direction < ENTRY_COUNT;
    var direction = Square();
    for (var entry = 0u; entry < Q * Q; entry++) {
        direction[entry / Q][entry % Q] = f32(compute_packed_index(entry / Q, entry % Q) == parameters.direction);
    }
    for (var index = slices[id.y]; index < slices[id.y + 1u]; index++) {
        let group = groups[index];
        let group_fit = load_fitted(index, point);
        var sum = Terms();
        for (var member = group.first_member; member < group.end_member; member++) {
            var subject = load_subject(group, member, point, group_fit.vector);
            if is_derivative {
                let own = Terms(direction, apply_matrix(direction, subject.e));
                sum = add_terms(sum, transform_terms(transpose_matrix(subject.link), own));
            } else {
                for (var a = 0u; a < Q; a++) {
                    subject.e[a] *= point.d[a];
                }
                for (var a = 0u; a < Q; a++) {
                    output[locate_value(members[member] * Q + a)] = compute_dot(point.axes[a], subject.e);
                }
            }
        }
        if is_derivative {
            store_features(index, point, sum);
        }
    }
}
