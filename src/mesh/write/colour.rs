//! The colour scale of signed maps.

/// The colour of a value that is missing.
const GREY: [u8; 3] = [160; 3];

/// The colour of `value` on a scale that is safe for colour-blind readers (ColorBrewer's RdBu): deep blue at
/// `-limit` and below, white at zero, deep red at `limit` and above. NaN is grey.
pub fn diverging_colour(value: f64, limit: f64) -> [u8; 3] {
    if value.is_nan() {
        return GREY;
    }
    let position = if limit > 0.0 { (value / limit).clamp(-1.0, 1.0) } else { 0.0 };
    // The scheme's ends are nearly black, which would hide a surface's shading.
    let scheme = |position: f64| colorous::RED_BLUE.eval_continuous(0.5 - 0.45 * position).as_array().map(f64::from);
    let (colour, middle) = (scheme(position), scheme(0.0));
    // Its middle is off-white, so lift it, by less and less towards the ends.
    std::array::from_fn(|channel| (colour[channel] + (255.0 - middle[channel]) * (1.0 - position.abs())).round() as u8)
}
