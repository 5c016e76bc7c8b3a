//! Eigenvectors of a small symmetric matrix, by Jacobi rotations.
//!
//! Unlike a tridiagonal reduction, these never touch an entry that is exactly zero by the matrix's block structure.
//! That is what keeps flat landmarks exactly flat.

/// Each eigenvalue with its unit eigenvector, the largest first.
pub fn symmetric_eigen<const N: usize>(mut a: [[f64; N]; N]) -> [(f64, [f64; N]); N] {
    let mut vectors: [[f64; N]; N] = std::array::from_fn(|i| std::array::from_fn(|j| f64::from(i == j)));
    let negligible = a.as_flattened().iter().map(|entry| entry.abs()).sum::<f64>() * 1e-17;
    for _sweep in 0..30 {
        let mut diagonal = true;
        for q in 1..N {
            for p in 0..q {
                if a[p][q].abs() <= negligible {
                    continue;
                }
                diagonal = false;
                let half_gap = (a[q][q] - a[p][p]) / (2.0 * a[p][q]);
                let tangent = half_gap.signum() / (half_gap.abs() + (half_gap * half_gap + 1.0).sqrt());
                let cosine = 1.0 / (tangent * tangent + 1.0).sqrt();
                let turn = |x: f64, y: f64| (cosine * (x - tangent * y), cosine * (y + tangent * x));
                for row in &mut a {
                    (row[p], row[q]) = turn(row[p], row[q]);
                }
                for k in 0..N {
                    (a[p][k], a[q][k]) = turn(a[p][k], a[q][k]);
                    (vectors[p][k], vectors[q][k]) = turn(vectors[p][k], vectors[q][k]);
                }
                (a[p][q], a[q][p]) = (0.0, 0.0);
            }
        }
        if diagonal {
            break;
        }
    }
    let mut pairs = std::array::from_fn(|i| (a[i][i], vectors[i]));
    pairs.sort_by(|left, right| right.0.total_cmp(&left.0));
    pairs
}
