//! Threshold-free cluster enhancement on surfaces: ∫ area(h) h² dh, integrated exactly.

mod clusters;
mod order;

use rayon::prelude::*;

use crate::study::Structure;
use clusters::{Clusters, Graph, integrate_height};
use order::Sorter;

/// The tested vertices of all structures, with their areas and neighbours.
pub(super) struct Neighbourhood {
    graph: Graph,
}

impl Neighbourhood {
    pub fn new<'a>(structures: impl Iterator<Item = &'a Structure>) -> Self {
        let (mut areas, mut neighbours) = (Vec::new(), Vec::<Vec<u32>>::new());
        for structure in structures {
            let (first, count) = (areas.len(), structure.mean.vertices.len());
            // A particle owns the part of its surface that is nearest to it.
            let (mesh, owners) = match &structure.surface {
                Some(surface) => (surface.mesh(), surface.nearest_particles()),
                None => (&structure.mean, (0..count).collect()),
            };
            areas.resize(first + count, 0.0);
            neighbours.resize(first + count, Vec::new());
            owners.iter().zip(mesh.vertex_areas()).for_each(|(owner, area)| areas[first + owner] += area);
            for face in &mesh.faces {
                let corners = face.map(|corner| (first + owners[corner as usize]) as u32);
                corners.iter().for_each(|&corner| {
                    neighbours[corner as usize].extend(corners.iter().filter(|&&other| other != corner))
                });
            }
        }
        for around in &mut neighbours {
            around.sort_unstable();
            around.dedup();
        }
        Self { graph: Graph::new(areas, neighbours) }
    }

    /// The enhanced size of `z` at each vertex. A cluster holds values of one sign.
    pub fn enhance(&self, z: &[f32]) -> Vec<f64> {
        let (mut sorter, mut clusters) = (Sorter::default(), Clusters::default());
        // For each vertex, the next one that joined its cluster, and the cluster's area before that.
        let (mut parents, mut areas) = (vec![None; z.len()], self.graph.areas.clone());
        let mut enhanced = vec![0.0; z.len()];
        for entries in sorter.sort_by_sign(z) {
            clusters.reset(&self.graph);
            clusters.add_vertices(&self.graph, entries, |child, parent| {
                parents[child] = Some(parent);
                areas[parent] += areas[child];
            });
            for vertex in entries.iter().rev().map(|entry| entry.vertex as usize) {
                let (base, lower_z) = parents[vertex].map_or((0.0, 0.0), |parent| (enhanced[parent], z[parent]));
                enhanced[vertex] = base + areas[vertex] * (integrate_height(z[vertex]) - integrate_height(lower_z));
            }
        }
        enhanced
    }

    /// The maximum of [`Self::enhance`] for each map, in parallel. `maps` is indexed by map, then by vertex.
    pub fn compute_maxima(&self, maps: &[f32]) -> Vec<f64> {
        let vertex_count = self.graph.areas.len();
        assert!(maps.len().is_multiple_of(vertex_count), "{} values are not maps of {vertex_count}", maps.len());
        maps.par_chunks_exact(vertex_count)
            .map_init(Default::default, |(sorter, clusters), z| self.compute_maximum(z, sorter, clusters))
            .collect()
    }

    fn compute_maximum(&self, z: &[f32], sorter: &mut Sorter, clusters: &mut Clusters) -> f64 {
        let mut maximum = 0.0;
        for entries in sorter.sort_by_sign(z) {
            clusters.reset(&self.graph);
            clusters.add_vertices(&self.graph, entries, |_, _| {});
            maximum = clusters.compute_maximum(0.0).max(maximum);
        }
        maximum
    }
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;
    use crate::math::random::{normal, stream};

    #[test]
    fn a_chain_is_integrated_as_by_hand() {
        let neighbours = vec![vec![1], vec![0, 2], vec![1, 3], vec![2]];
        let chain = Neighbourhood { graph: Graph::new(vec![1.0, 2.0, 4.0, 8.0], neighbours) };
        // Up to height 1 the first three form one cluster of area 7. The last has the other sign.
        let expected = [7.0 + 26.0, 7.0, 7.0 + 4.0 * 7.0, 8.0 * 8.0].map(|thrice| thrice / 3.0);
        for (found, expected) in chain.enhance(&[3.0, 1.0, 2.0, -2.0]).iter().zip(expected) {
            assert!((found - expected).abs() < 1e-12, "{found} for {expected}");
        }
    }

    /// The definition: each vertex adds its area up to the highest threshold at which it shares a cluster with `seed`.
    fn enhance_by_definition(z: &[f32], areas: &[f64], neighbours: &[Vec<u32>], seed: usize) -> f64 {
        let mut thresholds = vec![0.0; z.len()];
        let mut stack = vec![(seed, z[seed].abs())];
        while let Some((vertex, threshold)) = stack.pop() {
            if threshold > thresholds[vertex] {
                thresholds[vertex] = threshold;
                let adjacent = neighbours[vertex].iter().map(|&other| other as usize);
                stack.extend(adjacent.map(|other| (other, threshold.min(z[other] * z[seed].signum()))));
            }
        }
        areas.iter().zip(thresholds).map(|(area, threshold)| area * f64::from(threshold).powi(3) / 3.0).sum()
    }

    /// The graphs have isolated vertices and vertices of high degree.
    #[test]
    fn maps_and_maxima_match_the_definition_on_random_graphs() {
        let transforms: [fn(f32) -> f32; 8] = [
            |z| z,
            f32::abs,
            |z| -z.abs(),
            f32::round,
            |z| 0.0 * z,
            |z| 1e-6 * z,
            |z| 2.0 + 1e-6 * z,
            |z| 30.0 * z.powi(3),
        ];
        for (vertex_count, edge_count) in [(1, 0), (12, 8), (60, 300), (700, 700), (300, 700)] {
            let random = &mut stream(1, vertex_count as u64);
            let mut neighbours = vec![Vec::new(); vertex_count];
            for _ in 0..edge_count {
                let from = random.random_range(0..vertex_count);
                let to = (from + random.random_range(1..12)) % vertex_count;
                neighbours[from].push(to as u32);
                neighbours[to].push(from as u32);
            }
            let areas: Vec<f64> = (0..vertex_count).map(|_| f64::from(random.random_range(0..4))).collect();
            let neighbourhood = Neighbourhood { graph: Graph::new(areas.clone(), neighbours.clone()) };
            let values = transforms.iter().flat_map(|transform| std::iter::repeat_n(transform, 3 * vertex_count));
            let maps: Vec<f32> = values.map(|transform| transform(normal(random) as f32)).collect();
            let maxima = neighbourhood.compute_maxima(&maps);
            assert_eq!(maxima.len(), 3 * transforms.len());
            for (z, maximum) in maps.chunks(vertex_count).zip(maxima) {
                let expected: Vec<f64> =
                    (0..vertex_count).map(|seed| enhance_by_definition(z, &areas, &neighbours, seed)).collect();
                let expected_maximum = expected.iter().copied().fold(0.0, f64::max);
                let actual = neighbourhood.enhance(z).into_iter().chain([maximum]);
                for (actual, expected) in actual.zip(expected.into_iter().chain([expected_maximum])) {
                    assert!((actual - expected).abs() <= 1e-12 * expected, "{actual} for {expected}");
                }
            }
        }
    }
}
