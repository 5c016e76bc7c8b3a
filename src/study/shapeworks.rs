//! ShapeWorks projects list two particle sets for each shape: local ones, which lie on the scan, and world ones,
//! which ShapeWorks has aligned and may have scaled.

use rayon::prelude::*;

use super::Align;
use super::corpus::Record;
use super::scans::{Fetcher, Scans, Source};
use crate::mesh::radius;
use crate::table::{Column, Table};

const LOCAL: &str = "local_";
const WORLD: &str = "world_";
const PARTICLES: &str = "particles";
/// Scales that differ by less than this share are one scale, rounded.
const SAME_SCALE: f64 = 1e-3;

/// The column that `particles` or `particles_1` stands for: the local set, which keeps size, unless the scans are
/// to stay as they are and so must be aligned already.
pub fn particle_column<'t>(table: &'t Table, name: &str, align: Align) -> Option<&'t Column> {
    let name = name.to_lowercase();
    let only = |set: &&str| {
        let prefix = format!("{set}{name}");
        let mut found = table.columns().iter().filter(|column| column.name().to_lowercase().starts_with(&prefix));
        table.find(&prefix).or(found.next().filter(|_| name == PARTICLES && found.next().is_none()))
    };
    let sets = if align == Align::None { [WORLD, LOCAL] } else { [LOCAL, WORLD] };
    sets.iter().filter(|_| name.starts_with(PARTICLES)).find_map(only)
}

/// The same scans in the project's other particle set.
pub fn other_set<'a>(scans: &Scans<'a>) -> Option<Scans<'a>> {
    let Source::Files(column) = scans.source else { return None };
    let name = column.name().to_lowercase();
    let swap = |from, to| Some(format!("{to}{PARTICLES}{}", name.strip_prefix(from)?.strip_prefix(PARTICLES)?));
    let other = scans.table.find(&swap(LOCAL, WORLD).or_else(|| swap(WORLD, LOCAL))?)?;
    Some(Scans { name: other.name(), source: Source::Files(other), ..*scans })
}

/// ShapeWorks' grooming reflects one side onto the other, but local particles stay on the scan as it was.
pub fn remedy_for_mirrored(scans: &Scans) -> Option<String> {
    let world = other_set(scans).filter(|other| other.name.to_lowercase().starts_with(WORLD))?;
    Some(format!("; if ShapeWorks has reflected it, fit `{}`", world.name))
}

/// Which set was used and what became of size: a note or, if size is lost, a warning.
pub fn describe(scans: &Scans, records: &[Record]) -> Option<Result<String, String>> {
    let (other, Source::Files(used)) = (other_set(scans)?, scans.source) else { return None };
    let scale = |fetcher: &mut Fetcher, scan: usize| {
        Some(radius(&other.fetch(scan, fetcher).ok()?.0.vertices) / records[scan].radius)
    };
    let scales: Option<Vec<f64>> = (0..scans.len()).into_par_iter().map_init(Fetcher::default, scale).collect();
    let scaled = scales.map(|scales| scales.iter().any(|scale| (scale / scales[0] - 1.0).abs() > SAME_SCALE));
    let (start, other) = (format!("`{}` is used, not `{}`", used.name(), other.name), other.name);
    Some(match (used.name().to_lowercase().starts_with(WORLD), scaled) {
        (_, Some(false)) => Ok(format!("{start}; ShapeWorks has not scaled the shapes, so both sets keep size")),
        (false, Some(true)) => {
            Ok(format!("{start}; it keeps size, which ShapeWorks' scaling has removed from the other"))
        }
        (false, None) => Ok(format!("{start}; local particles keep size")),
        (true, Some(true)) => Err(format!(
            "{start}; ShapeWorks' scaling has removed size from it, so growth and atrophy cannot show; fit `{other}` \
             to keep size"
        )),
        (true, None) => {
            Err(format!("{start}, which cannot be read, so it is unknown whether scaling has removed size"))
        }
    })
}
