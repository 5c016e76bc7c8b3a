//! Tail probabilities and quantiles. An argument outside its domain gives NaN.

use statrs::distribution::{ContinuousCDF, Normal, StudentsT};
use statrs::function::{beta::checked_beta_reg, erf::erfc, gamma::checked_gamma_ur};

use crate::{Error, Result};

/// Beyond this many degrees of freedom, t is normal to within the accuracy of its own tail function.
const LARGE_DF: f64 = 1e7;

/// The two-sided p-value of a standard normal statistic.
pub fn normal_p(z: f64) -> f64 {
    erfc(z.abs() / std::f64::consts::SQRT_2)
}

/// The two-sided p-value of a t statistic.
pub fn t_p(t: f64, df: f64) -> f64 {
    f_p(t * t, 1.0, df)
}

/// The upper tail of a χ² statistic.
pub fn chi_squared_p(x: f64, df: f64) -> f64 {
    match x {
        0.0 => 1.0,
        f64::INFINITY => 0.0,
        _ => checked_gamma_ur(df / 2.0, x / 2.0).unwrap_or(f64::NAN),
    }
}

/// The upper tail of an F statistic.
pub fn f_p(f: f64, df1: f64, df2: f64) -> f64 {
    if df2 > LARGE_DF {
        return chi_squared_p(f * df1, df1);
    }
    checked_beta_reg(df2 / 2.0, df1 / 2.0, df2 / (df2 + df1 * f)).unwrap_or(f64::NAN)
}

/// Succeeds if an interval can hold the share `level`.
pub fn check_interval(level: f64) -> Result<()> {
    if level > 0.0 && level < 1.0 {
        return Ok(());
    }
    Err(Error::input(format!("an interval cannot hold {level}; give a share between 0 and 1, such as 0.95")))
}

/// The half-width, in standard errors, of a central interval that holds `level` (0.95, say) of a t distribution.
pub fn t_half_width(level: f64, df: f64) -> f64 {
    let upper = 0.5 + level / 2.0;
    if !(0.0..1.0).contains(&level) {
        f64::NAN
    } else if df > LARGE_DF {
        Normal::standard().inverse_cdf(upper)
    } else {
        StudentsT::new(0.0, 1.0, df).map_or(f64::NAN, |t| t.inverse_cdf(upper))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tails_match_closed_forms() {
        // t with one degree of freedom is Cauchy, and χ² with two is exponential.
        assert!((t_p(1.0, 1.0) - 0.5).abs() < 1e-12);
        assert!((t_half_width(0.5, 1.0) - 1.0).abs() < 1e-9);
        assert!((chi_squared_p(3.0, 2.0) - (-1.5f64).exp()).abs() < 1e-12);
        assert!((f_p(3.0, 2.0, 10.0) - 1.6f64.powi(-5)).abs() < 1e-12);
        assert!((normal_p(t_half_width(0.95, f64::INFINITY)) - 0.05).abs() < 1e-9);
        assert!(t_p(f64::NAN, 3.0).is_nan() && t_p(1.0, f64::NAN).is_nan());
    }
}
