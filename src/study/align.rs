//! Generalised Procrustes analysis, and the change to the fitting frame.

use nalgebra::Matrix3;

use super::corpus::{Corpus, Record, sum_over_scans};
use super::{Align, Frame, Structure};
use crate::mesh::{Cloud, Mesh, Point, Superposition, best_rotation, principal_axes};

/// The mean has converged when its error is this share of its size: less than the rounding of the deviations.
const TOLERANCE: f64 = 1e-9;
const MAX_PASSES: usize = 100;
/// A thickness under this share of the radius is the rounding of a flat shape that was saved at a tilt.
const FLAT: f64 = 3e-5;

impl Corpus {
    /// Fits every scan to the mean until that stands still, and returns it. Scans with a fault take no part.
    pub fn converge(&mut self) -> Cloud {
        let (base, centred, usual_radius) = (&self.base, self.align != Align::None, self.usual_radius());
        let mut mean = self.first_mean.clone();
        let mut last_step = 0.0;
        for _ in 0..MAX_PASSES {
            let size = mean.norm();
            let sum = sum_over_scans(&mut self.records, &mut self.offsets, &|batch, shape, sum| {
                for (_, record, offsets) in batch.filter(|(_, record, _)| record.trouble.is_none()) {
                    shape.load(base, offsets);
                    if !centred {
                        shape.centre();
                    }
                    let fit = Superposition::new(&shape.products(&mean), shape.norm() * size);
                    record.fit = Some(fit);
                    if record.fault(usual_radius).is_none() {
                        shape.transform(&fit.rotation);
                        sum.add(shape);
                    }
                }
            });
            let Some(next) = sum.mean() else { break };
            let step = next.distance(&mean) / size;
            mean = next;
            // Convergence is linear, so the last two steps foretell the next. Scans that stay as they are need the
            // mean only for screening.
            if !centred || !step.is_finite() || step * (step / last_step).min(1.0) <= TOLERANCE {
                break;
            }
            last_step = step;
        }
        mean
    }

    /// Turns the offsets into deviations from `mean` in the fitting frame. No scan may have a fault.
    pub fn into_structure(mut self, name: &str, mean: Cloud) -> (Structure, Vec<Record>) {
        let (vertices, frame) = if self.align == Align::None { self.subtract_mean() } else { self.superpose(mean) };
        let mut mean = Mesh { vertices, faces: self.reference.mesh.faces };
        if mean.is_closed() && mean.signed_volume() < 0.0 {
            mean.faces.iter_mut().for_each(|face| face.swap(1, 2));
        }
        let space = self.reference.space;
        (Structure { name: name.to_owned(), mean, frame, deviations: self.offsets, space, surface: None }, self.records)
    }

    fn subtract_mean(&mut self) -> (Vec<Point>, Frame) {
        // Averaging the offsets, not the positions, leaves a constant coordinate exactly as it is.
        let origin = Cloud::zeros(self.base.len());
        let sum = sum_over_scans(&mut self.records, &mut self.offsets, &|batch, shape, sum| {
            for (_, _, offsets) in batch {
                shape.load(&origin, offsets);
                sum.add(shape);
            }
        });
        let shift = sum.mean().expect("a study has scans");
        self.rewrite(&origin, &shift, &|_, _| {});
        let mut mean = shift;
        mean.add(&self.base);
        (mean.points(), Frame { rotation: Matrix3::identity(), origin: Point::zeros() })
    }

    fn superpose(&mut self, mut mean: Cloud) -> (Vec<Point>, Frame) {
        let count = self.records.len() as f64;
        // Scaled scans are stored at the reference's size, and end at the average size.
        let scale = match self.align {
            Align::Similarity => {
                self.records.iter().map(|record| record.radius).sum::<f64>() / count / self.base.radius()
            }
            _ => 1.0,
        };
        let axes = principal_axes(&mean);
        let mut target = mean.clone();
        target.transform(&(axes.transpose() * scale));
        self.rewrite(&self.base.clone(), &target, &|shape, record| {
            let rotation = best_rotation(&shape.products(&mean));
            shape.transform(&(axes.transpose() * rotation * scale));
            record.rotation = rotation * record.rotation;
        });
        mean = target;

        // The average pose of the scans, so that the mean lies where they lie.
        let rotation = best_rotation(&self.records.iter().map(|record| record.rotation).sum()) * axes;
        let origin = self.records.iter().map(|record| record.centre).sum::<Point>() / count;
        self.records.iter_mut().for_each(|record| record.rotation = axes.transpose() * record.rotation);
        let mut vertices = mean.points();
        self.flatten(&mut vertices, FLAT * mean.radius());
        (vertices, Frame { rotation, origin })
    }

    /// Loads each scan from `base`, lets `place` move it, and stores it again as its deviation from `mean`.
    fn rewrite(&mut self, base: &Cloud, mean: &Cloud, place: &(dyn Fn(&mut Cloud, &mut Record) + Sync)) {
        sum_over_scans(&mut self.records, &mut self.offsets, &|batch, shape, _| {
            for (_, record, offsets) in batch {
                shape.load(base, offsets);
                place(shape, record);
                shape.store(mean, offsets);
                record.distance = shape.distance(mean) / (mean.len() as f64).sqrt();
            }
        });
    }

    /// Makes the third axis exactly constant if nothing but rounding lies along it.
    fn flatten(&mut self, mean: &mut [Point], thickness: f64) {
        let limit = thickness * thickness * mean.len() as f64;
        let is_thin =
            |scan: &[f32]| scan.as_chunks::<3>().0.iter().map(|xyz| f64::from(xyz[2]).powi(2)).sum::<f64>() <= limit;
        if mean.iter().map(|point| point.z * point.z).sum::<f64>() <= limit
            && self.offsets.chunks_exact(3 * mean.len()).all(is_thin)
        {
            mean.iter_mut().for_each(|point| point.z = 0.0);
            self.offsets.as_chunks_mut::<3>().0.iter_mut().for_each(|xyz| xyz[2] = 0.0);
        }
    }
}
