//! Gives a particle set a surface: finds the particles that lie on a mesh, and warps that mesh to the mean.

use std::path::Path;

use rayon::prelude::*;

use super::Structure;
use super::scans::{Fetcher, Scans};
use crate::mesh::{Locator, Mesh, Point, Surface, radius};
use crate::{Error, Result};

/// Particles lie on a mesh if their mean distance from it is under this share of their radius.
const ON_SURFACE: f64 = 0.05;
/// A mesh with a vertex for each particle corresponds to them under this Procrustes distance at unit size.
const CORRESPONDING: f64 = 0.3;
/// About this many particles of each scan are tried against the mesh.
const PROBES: usize = 24;

/// The surface in the fitting frame, and a note on how it was made. `candidates` are the particles in each frame in
/// which the mesh may lie.
pub fn warp_to_mean(path: &Path, structure: &Structure, candidates: &[Scans]) -> Result<(Surface, String)> {
    let template = Mesh::read(path)?;
    if template.faces.is_empty() {
        return Err(Error::input(format!("{}: it has no faces, so it cannot serve as --surface", path.display())));
    }
    let (from, owner) = if template.superpose(&structure.mean).is_some_and(|fit| fit.distance < CORRESPONDING) {
        (template.vertices.clone(), "its own vertices".to_owned())
    } else {
        particles_on(&template, structure, candidates)
            .map_err(|problem| Error::input(format!("{}: {problem}", path.display())))?
    };
    let note =
        format!("{}: the surface is {}, warped from {owner} to the mean particles", structure.name, path.display());
    Ok((Surface::warp(&template, &from, &structure.mean.vertices)?, note))
}

/// The particles that lie closest to the mesh, and whose they are.
fn particles_on(
    template: &Mesh,
    structure: &Structure,
    candidates: &[Scans],
) -> std::result::Result<(Vec<Point>, String), String> {
    let (locator, count) = (Locator::new(template), structure.mean.vertices.len());
    let gap = |particles: &[Point]| {
        let probes = particles.iter().step_by(count.div_ceil(PROBES));
        probes.clone().map(|particle| locator.distance(particle)).sum::<f64>() / probes.len() as f64
    };
    let mean: Vec<Point> = structure.mean.vertices.iter().map(|point| structure.frame.to_input(point)).collect();
    let mut best = (gap(&mean), mean, "the mean in the frame of the input".to_owned());
    for scans in candidates {
        let try_scan = |fetcher: &mut Fetcher, scan| {
            let (mesh, _) = scans.fetch(scan, fetcher).ok().filter(|(mesh, _)| mesh.vertices.len() == count)?;
            Some((gap(&mesh.vertices), scan))
        };
        let gaps = (0..scans.len()).into_par_iter().map_init(Fetcher::default, try_scan).flatten();
        if let Some((gap, scan)) = gaps.min_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)))
            && gap < best.0
        {
            best = (gap, scans.fetch(scan, &mut Fetcher::default())?.0.vertices.clone(), scans.label(scan));
        }
    }
    let (gap, particles, owner) = best;
    let limit = ON_SURFACE * radius(&structure.mean.vertices);
    if gap > limit {
        return Err(format!(
            "no scan's particles lie on this surface: the nearest are {owner}, {gap:.3} away on average (the limit \
             is {limit:.3}); give the mesh of one of the scans, in the frame of its particles"
        ));
    }
    Ok((particles, owner))
}
