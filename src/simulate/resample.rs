//! Changes the number of a mesh's vertices, by splitting its longest edges or collapsing its shortest.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};

use crate::mesh::{Mesh, Point};

/// The same surface with exactly `vertices` vertices, or `None` if it cannot have that many and keep its topology.
pub fn resample(mesh: &Mesh, vertices: usize) -> Option<Mesh> {
    if mesh.vertices.len() == vertices {
        return Some(mesh.clone());
    }
    let mut surface = Editable::new(mesh);
    surface.refine(vertices)?;
    surface.coarsen(vertices)?;
    Some(surface.into_mesh())
}

/// An edge's length, as bits that sort as the length does, and its ends.
type Edge = (u64, u32, u32);

/// A mesh that knows the faces at each vertex. A vertex without faces, and a face at no vertex, have been removed.
struct Editable {
    mesh: Mesh,
    faces_at: Vec<Vec<usize>>,
    count: usize,
}

impl Editable {
    fn new(mesh: &Mesh) -> Self {
        let mut faces_at = vec![Vec::new(); mesh.vertices.len()];
        for (index, &[a, b, c]) in mesh.faces.iter().enumerate() {
            if a != b && b != c && c != a {
                [a, b, c].into_iter().for_each(|vertex| faces_at[vertex as usize].push(index));
            }
        }
        let count = faces_at.iter().filter(|faces| !faces.is_empty()).count();
        Self { mesh: mesh.clone(), faces_at, count }
    }

    fn into_mesh(self) -> Mesh {
        let (mut vertices, mut renumbered) = (Vec::new(), Vec::new());
        for (position, faces) in self.mesh.vertices.iter().zip(&self.faces_at) {
            renumbered.push(vertices.len() as u32);
            vertices.extend((!faces.is_empty()).then_some(*position));
        }
        let kept: BTreeSet<usize> = self.faces_at.iter().flatten().copied().collect();
        let faces = kept.into_iter().map(|face| self.mesh.faces[face].map(|v| renumbered[v as usize])).collect();
        Mesh { vertices, faces }
    }

    fn refine(&mut self, wanted: usize) -> Option<()> {
        let mut longest: BinaryHeap<Edge> = self.edges().collect();
        while self.count < wanted {
            let (_, a, b) = longest.pop()?;
            let middle = self.split(a, b);
            longest.extend(self.edges_at(middle));
        }
        Some(())
    }

    fn coarsen(&mut self, wanted: usize) -> Option<()> {
        let mut shortest: BinaryHeap<Reverse<Edge>> = self.edges().map(Reverse).collect();
        while self.count > wanted {
            let Reverse(edge @ (_, a, b)) = shortest.pop()?;
            let is_current = edge == self.edge(a, b);
            if is_current && self.keeps_topology(a, b) && self.keeps_orientation(a, b) {
                self.collapse(a, b);
                shortest.extend(self.edges_at(a).map(Reverse));
            }
        }
        Some(())
    }

    /// Puts a vertex in the middle of an edge, and returns it.
    fn split(&mut self, a: u32, b: u32) -> u32 {
        let middle = self.mesh.vertices.len() as u32;
        self.mesh.vertices.push(self.middle(a, b));
        self.faces_at.push(Vec::new());
        for face in self.faces_on(a, b) {
            let (corners, added) = (self.mesh.faces[face], self.mesh.faces.len());
            self.mesh.faces[face] = replaced(corners, b, middle);
            self.faces_at[b as usize].retain(|&other| other != face);
            self.faces_at[middle as usize].push(face);
            self.mesh.faces.push(replaced(corners, a, middle));
            self.mesh.faces[added].into_iter().for_each(|vertex| self.faces_at[vertex as usize].push(added));
        }
        self.count += 1;
        middle
    }

    /// Moves `a` to the middle of the edge, and gives it the faces of `b`.
    fn collapse(&mut self, a: u32, b: u32) {
        self.mesh.vertices[a as usize] = self.middle(a, b);
        for face in self.faces_on(a, b) {
            for vertex in self.mesh.faces[face] {
                self.faces_at[vertex as usize].retain(|&other| other != face);
            }
        }
        for face in std::mem::take(&mut self.faces_at[b as usize]) {
            self.mesh.faces[face] = replaced(self.mesh.faces[face], b, a);
            self.faces_at[a as usize].push(face);
        }
        self.count -= 1;
    }

    /// Whether collapsing the edge neither pinches the surface nor strands a vertex.
    fn keeps_topology(&self, a: u32, b: u32) -> bool {
        let faces = self.faces_on(a, b).len();
        let shared: Vec<u32> = self.neighbours(a).intersection(&self.neighbours(b)).copied().collect();
        let is_on_rim = |vertex: u32| self.neighbours(vertex).len() > self.faces_at[vertex as usize].len();
        let joins_rims = faces > 1 && is_on_rim(a) && is_on_rim(b);
        let can_lose_a_face =
            |&vertex: &u32| self.faces_at[vertex as usize].len() > if is_on_rim(vertex) { 1 } else { 3 };
        faces > 0 && shared.len() == faces && !joins_rims && shared.iter().all(can_lose_a_face)
    }

    /// Whether collapsing the edge turns no face over.
    fn keeps_orientation(&self, a: u32, b: u32) -> bool {
        let normal = |[p, q, r]: [Point; 3]| (q - p).cross(&(r - p));
        let before = |vertex: u32| self.mesh.vertices[vertex as usize];
        let after = |vertex: u32| if vertex == a || vertex == b { self.middle(a, b) } else { before(vertex) };
        let around = self.faces_at[a as usize].iter().chain(&self.faces_at[b as usize]);
        let mut remaining = around.map(|&face| self.mesh.faces[face]).filter(|f| !(f.contains(&a) && f.contains(&b)));
        remaining.all(|face| normal(face.map(before)).dot(&normal(face.map(after))) >= 0.0)
    }

    fn middle(&self, a: u32, b: u32) -> Point {
        (self.mesh.vertices[a as usize] + self.mesh.vertices[b as usize]) / 2.0
    }

    fn faces_on(&self, a: u32, b: u32) -> Vec<usize> {
        self.faces_at[a as usize].iter().copied().filter(|&face| self.mesh.faces[face].contains(&b)).collect()
    }

    fn neighbours(&self, vertex: u32) -> BTreeSet<u32> {
        let corners = self.faces_at[vertex as usize].iter().flat_map(|&face| self.mesh.faces[face]);
        corners.filter(|&corner| corner != vertex).collect()
    }

    fn edge(&self, a: u32, b: u32) -> Edge {
        ((self.mesh.vertices[a as usize] - self.mesh.vertices[b as usize]).norm().to_bits(), a, b)
    }

    fn edges_at(&self, vertex: u32) -> impl Iterator<Item = Edge> {
        self.neighbours(vertex).into_iter().map(move |other| self.edge(vertex, other))
    }

    fn edges(&self) -> impl Iterator<Item = Edge> {
        (0..self.faces_at.len() as u32).flat_map(|vertex| self.edges_at(vertex)).filter(|(_, a, b)| a < b)
    }
}

fn replaced(face: [u32; 3], old: u32, new: u32) -> [u32; 3] {
    face.map(|vertex| if vertex == old { new } else { vertex })
}
