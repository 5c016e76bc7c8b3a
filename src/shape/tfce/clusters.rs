//! The connected components of the vertices of one sign above a descending threshold.
//!
//! With `I(h) = h³/3`, the largest enhanced value that a cluster has accumulated down to the threshold h is
//! `intercept − area · I(h)`. A vertex that joins adds its area to `area`, and its area times `I(|z|)` to `intercept`.
//! A merge keeps the larger of the two values. At h = 0 the value is `intercept`, so the maximum needs no second pass.

use std::hint::select_unpredictable;

use super::order::Entry;

/// The neighbours that are read without a loop. Few vertices of a mesh have more.
const ROW_WIDTH: usize = 8;

/// `∫ h² dh` from 0 to `|z|`.
pub fn integrate_height(z: f32) -> f64 {
    let height = f64::from(z.abs());
    height * height * (height * (1.0 / 3.0))
}

/// Vertices with their areas and neighbours.
pub struct Graph {
    pub areas: Vec<f64>,
    neighbours: Vec<Vec<u32>>,
    /// Each vertex's neighbours, padded with the vertex itself. A vertex with over `ROW_WIDTH` neighbours has the
    /// vertex count instead, which is the index of [`Label::CONFLICT`].
    rows: Vec<[u32; ROW_WIDTH]>,
}

impl Graph {
    pub fn new(areas: Vec<f64>, neighbours: Vec<Vec<u32>>) -> Self {
        let build_row = |(adjacent, vertex): (&Vec<u32>, u32)| match adjacent.len() {
            ..=ROW_WIDTH => std::array::from_fn(|index| adjacent.get(index).copied().unwrap_or(vertex)),
            _ => [areas.len() as u32; ROW_WIDTH],
        };
        Self { rows: neighbours.iter().zip(0..).map(build_row).collect(), areas, neighbours }
    }
}

/// A cluster's index in the low half and its complement in the high half. The bitwise OR of several labels has that
/// form only if they name exactly one cluster, so one branch covers all neighbours of a vertex.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Label(u64);

impl Label {
    /// The label of a vertex below the threshold.
    const NONE: Self = Self(0);
    /// Makes any OR look like that of several clusters.
    const CONFLICT: Self = Self(u64::MAX);

    fn new(index: usize) -> Self {
        Self(u64::from(!(index as u32)) << 32 | index as u64)
    }

    fn get_index(self) -> usize {
        self.0 as u32 as usize
    }

    fn is_single_cluster(self) -> bool {
        self.0 as u32 == !(self.0 >> 32) as u32
    }
}

#[derive(Clone, Copy, Default)]
struct Cluster {
    area: f64,
    intercept: f64,
    vertex_count: u32,
    /// The vertex that joined last, which is the head of the list of members.
    head: u32,
}

/// A quick-find structure with union by size, whose buffers are reused between maps.
#[derive(Default)]
pub struct Clusters {
    /// A cluster that was merged into another is left empty.
    clusters: Vec<Cluster>,
    /// For each vertex, its cluster and the next member of that cluster.
    labels: Vec<Label>,
    next_members: Vec<u32>,
}

impl Clusters {
    /// Removes all clusters.
    pub fn reset(&mut self, graph: &Graph) {
        self.clusters.clear();
        self.labels.clear();
        self.labels.resize(graph.areas.len(), Label::NONE);
        self.labels.push(Label::CONFLICT);
        self.next_members.resize(graph.areas.len(), 0);
    }

    /// Adds `entries`, which have one sign and descend in magnitude. For each cluster that a vertex touches, calls
    /// `on_join` with that cluster's last vertex and the new one.
    pub fn add_vertices(&mut self, graph: &Graph, entries: &[Entry], mut on_join: impl FnMut(usize, usize)) {
        for &Entry { z, vertex } in entries {
            let (index, integral) = (vertex as usize, integrate_height(z));
            let row = &graph.rows[index];
            let mut label = Label(row.iter().fold(0, |bits, &other| bits | self.labels[other as usize].0));
            if !label.is_single_cluster() {
                // The call with `row` is separate, so that its loops are unrolled.
                let on_absorb = |child| on_join(child, index);
                label = match label {
                    Label::NONE => Label::NONE,
                    Label::CONFLICT => self.merge_adjacent(&graph.neighbours[index], integral, on_absorb),
                    _ => self.merge_adjacent(row, integral, on_absorb),
                };
                if label == Label::NONE {
                    label = Label::new(self.clusters.len());
                    self.clusters.push(Cluster::default());
                }
            }
            let (cluster, area) = (&mut self.clusters[label.get_index()], graph.areas[index]);
            if cluster.vertex_count > 0 {
                on_join(cluster.head as usize, index);
            }
            cluster.area += area;
            cluster.intercept += area * integral;
            cluster.vertex_count += 1;
            self.next_members[index] = std::mem::replace(&mut cluster.head, vertex);
            self.labels[index] = label;
        }
    }

    /// The largest enhanced value that any vertex has accumulated down to the threshold with this `integral`.
    pub fn compute_maximum(&self, integral: f64) -> f64 {
        self.clusters.iter().map(|cluster| cluster.intercept - cluster.area * integral).fold(0.0, f64::max)
    }

    /// Merges the clusters of `neighbours` and returns the result's label, or [`Label::NONE`] if there are none. Calls
    /// `on_absorb` with the head of each cluster that is absorbed.
    #[inline(always)]
    fn merge_adjacent(&mut self, neighbours: &[u32], integral: f64, mut on_absorb: impl FnMut(usize)) -> Label {
        let find_other = |labels: &[Label], excluded: Label| {
            let labels = neighbours.iter().map(|&neighbour| labels[neighbour as usize]);
            labels.map(|label| select_unpredictable(label == excluded, Label::NONE, label)).fold(Label::NONE, Ord::max)
        };
        let mut label = find_other(&self.labels, Label::NONE);
        while let other = find_other(&self.labels, label)
            && other != Label::NONE
        {
            let count_vertices = |label: Label| self.clusters[label.get_index()].vertex_count;
            let smaller;
            (label, smaller) =
                select_unpredictable(count_vertices(label) < count_vertices(other), (other, label), (label, other));
            on_absorb(self.absorb_cluster(label, smaller, integral));
        }
        label
    }

    /// Moves the members of `source` to `target`, behind its head, and returns the head of `source`.
    #[inline(always)]
    fn absorb_cluster(&mut self, target: Label, source: Label, integral: f64) -> usize {
        let absorbed = std::mem::take(&mut self.clusters[source.get_index()]);
        let cluster = &mut self.clusters[target.get_index()];
        cluster.intercept =
            (cluster.intercept + absorbed.area * integral).max(absorbed.intercept + cluster.area * integral);
        cluster.area += absorbed.area;
        cluster.vertex_count += absorbed.vertex_count;
        let mut member = absorbed.head as usize;
        for _ in 1..absorbed.vertex_count {
            self.labels[member] = target;
            member = self.next_members[member] as usize;
        }
        self.labels[member] = target;
        self.next_members[member] = std::mem::replace(&mut self.next_members[cluster.head as usize], absorbed.head);
        absorbed.head as usize
    }
}
