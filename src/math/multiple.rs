//! Corrections of p-values for many tests. NaN stays NaN and does not count.

/// The positions of the p-values that exist, from the smallest up.
fn ascending(p: &[f64]) -> Vec<usize> {
    let mut order: Vec<usize> = (0..p.len()).filter(|&index| !p[index].is_nan()).collect();
    order.sort_unstable_by(|&a, &b| p[a].total_cmp(&p[b]));
    order
}

/// Benjamini and Hochberg's q-values.
pub fn false_discovery(p: &[f64]) -> Vec<f64> {
    let (order, mut q) = (ascending(p), p.to_vec());
    let mut least: f64 = 1.0;
    for (rank, &index) in order.iter().enumerate().rev() {
        least = least.min(p[index] * order.len() as f64 / (rank + 1) as f64);
        q[index] = least;
    }
    q
}

/// Holm's family-wise p-values.
pub fn holm(p: &[f64]) -> Vec<f64> {
    let (order, mut adjusted) = (ascending(p), p.to_vec());
    let mut greatest: f64 = 0.0;
    for (rank, &index) in order.iter().enumerate() {
        greatest = greatest.max(p[index] * (order.len() - rank) as f64);
        adjusted[index] = greatest.min(1.0);
    }
    adjusted
}
