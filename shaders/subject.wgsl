// The q by q algebra of one subject, in the eigenbasis of Δ. The twin of src/engine/cpu/subject.rs, which explains it.

struct Weight {
    // W = (I + P diag(d) P')⁻¹, and the determinant of its inverse.
    w: Square,
    determinant: f32,
    // P'W, and G = P'WP.
    link: Square,
    g: Square,
}

fn compute_cross(left: Vector, right: Vector) -> Vector {
    var product = Vector();
    for (var a = 0u; a < Q; a++) {
        product[a] = left[(a + 1u) % Q] * right[(a + 2u) % Q] - left[(a + 2u) % Q] * right[(a + 1u) % Q];
    }
    return product;
}

// The determinant of V.
fn compute_orientation(axes: Square) -> f32 {
    if Q == 2u {
        return axes[0][0] * axes[1u % Q][1u % Q] - axes[0][1u % Q] * axes[1u % Q][0];
    }
    return compute_dot(axes[0], compute_cross(axes[1u % Q], axes[2u % Q]));
}

// M S M', for a symmetric S.
fn transform_symmetric(matrix: Square, symmetric: Square) -> Square {
    var product = Square();
    for (var entry = 0u; entry < ENTRY_COUNT; entry++) {
        let pair = unpack_entry(entry);
        product[pair.x][pair.y] = compute_dot(apply_matrix(symmetric, matrix[pair.x]), matrix[pair.y]);
        product[pair.y][pair.x] = product[pair.x][pair.y];
    }
    return product;
}

// `volume` is the determinant of P = RV.
fn compute_weight(r: Square, volume: f32, point: Point) -> Weight {
    let d = point.d;
    // P', and diag(d) P'.
    var p = Square();
    var scaled = Square();
    for (var b = 0u; b < Q; b++) {
        for (var a = 0u; a < Q; a++) {
            for (var c = 0u; c < Q; c++) {
                if c >= a {
                    p[b][a] = fma(point.axes[c][b], r[a][c], p[b][a]);
                }
            }
            scaled[b][a] = p[b][a] * d[b];
        }
    }
    var weight = Weight(Square(), 1.0, p, Square());
    for (var a = 0u; a < Q; a++) {
        weight.w[a][a] = 1.0;
    }
    for (var entry = 0u; entry < ENTRY_COUNT; entry++) {
        let a = unpack_entry(entry).x;
        let c = unpack_entry(entry).y;
        let product = compute_dot(transpose_matrix(scaled)[a], transpose_matrix(p)[c]);
        if c < a {
            weight.w[a][c] = -product;
        } else {
            weight.determinant += product;
            for (var other = 1u; other < Q; other++) {
                weight.w[(a + other) % Q][(a + other) % Q] += product;
            }
        }
    }
    if Q == 2u {
        weight.determinant += volume * d[0] * volume * d[1u % Q];
        for (var a = 0u; a < Q; a++) {
            let signed_volume = select(-volume, volume, a == 0u);
            weight.link[a][0] += signed_volume * scaled[(a + 1u) % Q][1u % Q];
            weight.link[a][1u % Q] -= signed_volume * scaled[(a + 1u) % Q][0];
        }
    }
    if Q == 3u {
        var cofactors = Square();
        for (var a = 0u; a < Q; a++) {
            cofactors[a] = compute_cross(p[(a + 1u) % Q], p[(a + 2u) % Q]);
        }
        for (var a = 0u; a < Q; a++) {
            let next = (a + 1u) % Q;
            let last = (a + 2u) % Q;
            let first = compute_cross(scaled[next], cofactors[last]);
            let second = compute_cross(cofactors[next], scaled[last]);
            for (var b = 0u; b < Q; b++) {
                let weighted = cofactors[a][b] * (d[next] * d[last]);
                weight.link[a][b] += first[b] + second[b] + weighted * volume;
                weight.determinant += weighted * cofactors[a][b];
                for (var c = 0u; c < Q; c++) {
                    weight.w[b][c] += weighted * cofactors[a][c];
                }
            }
        }
        weight.determinant += volume * d[0] * d[1u % Q] * volume * d[2u % Q];
    }
    let inverse = 1.0 / weight.determinant;
    for (var a = 0u; a < Q; a++) {
        for (var b = 0u; b < Q; b++) {
            weight.link[a][b] *= inverse;
        }
    }
    for (var entry = 0u; entry < ENTRY_COUNT; entry++) {
        let a = unpack_entry(entry).x;
        let b = unpack_entry(entry).y;
        weight.w[a][b] *= inverse;
        weight.w[b][a] = weight.w[a][b];
        weight.g[a][b] = compute_dot(weight.link[a], p[b]);
        weight.g[b][a] = weight.g[a][b];
    }
    return weight;
}
