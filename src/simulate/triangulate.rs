//! Even triangulations, with any number of vertices, of a surface given as a map from the unit sphere.
//!
//! Vertices start on rings round the sphere's z axis, spaced by distance on the surface. A few rounds of edge flips
//! and relaxation then even out the triangles.

use std::collections::HashMap;
use std::f64::consts::{PI, TAU};
use std::ops::Range;

use nalgebra::{Matrix3x2, Vector2};

use crate::mesh::{Mesh, Point};

/// Takes a point of the unit sphere to the surface.
type Surface = fn(Point) -> Point;

/// The number of segments by which a curve on the surface is measured.
const SEGMENTS: usize = 96;
/// The rounds of flips and relaxation.
const ROUNDS: usize = 6;

/// A closed mesh of `surface` with this many vertices, at least 5. Its faces are wound consistently.
pub fn triangulate(surface: Surface, vertices: usize) -> Mesh {
    let mut sphere = vec![-Point::z()];
    let mut rings = vec![Range { start: 0, end: 1 }];
    for (polar, count) in plan_rings(surface, vertices) {
        let lengths = running_lengths(|turn| surface(on_sphere(polar, turn)));
        let stagger = 0.5 * (rings.len() % 2) as f64;
        rings.push(sphere.len()..sphere.len() + count);
        sphere.extend((0..count).map(|k| on_sphere(polar, invert(&lengths, (k as f64 + stagger) / count as f64))));
    }
    rings.push(sphere.len()..sphere.len() + 1);
    sphere.push(Point::z());

    let mut mesh = Mesh { vertices: sphere.iter().copied().map(surface).collect(), faces: Vec::new() };
    rings.windows(2).for_each(|pair| stitch(&mut mesh.faces, &pair[0], &pair[1]));
    // Relaxing a coarse mesh draws its vertices away from the rims, and so shrinks it.
    for _ in 0..ROUNDS.min(vertices / 100) {
        flip_edges(&mut mesh);
        relax(&mut mesh, &mut sphere, surface);
    }
    flip_edges(&mut mesh);
    mesh
}

/// Both arguments run from 0 to 1: from pole to pole, and round the axis.
fn on_sphere(polar: f64, turn: f64) -> Point {
    let ((radius, height), (sine, cosine)) = ((PI * polar).sin_cos(), (TAU * turn).sin_cos());
    Point::new(radius * cosine, radius * sine, -height)
}

/// The length of a curve on 0 to 1, up to each of its `SEGMENTS + 1` samples.
fn running_lengths(curve: impl Fn(f64) -> Point) -> Vec<f64> {
    let samples: Vec<Point> = (0..=SEGMENTS).map(|k| curve(k as f64 / SEGMENTS as f64)).collect();
    let mut lengths = vec![0.0];
    samples.windows(2).for_each(|pair| lengths.push(lengths[lengths.len() - 1] + (pair[1] - pair[0]).norm()));
    lengths
}

/// Where the curve with these running lengths has covered `share` (under 1) of its length.
fn invert(lengths: &[f64], share: f64) -> f64 {
    let wanted = share * lengths[SEGMENTS];
    let segment = lengths.partition_point(|&length| length <= wanted) - 1;
    (segment as f64 + (wanted - lengths[segment]) / (lengths[segment + 1] - lengths[segment])) / SEGMENTS as f64
}

/// The polar position and the number of vertices of each ring between the two poles.
fn plan_rings(surface: Surface, vertices: usize) -> Vec<(f64, usize)> {
    const MERIDIANS: usize = 8;
    let mut meridian = vec![0.0; SEGMENTS + 1];
    for k in 0..MERIDIANS {
        let lengths = running_lengths(|polar| surface(on_sphere(polar, k as f64 / MERIDIANS as f64)));
        meridian.iter_mut().zip(lengths).for_each(|(mean, length)| *mean += length / MERIDIANS as f64);
    }
    let polars = |rings: usize| (1..=rings).map(|k| invert(&meridian, k as f64 / (rings + 1) as f64)).collect();
    let girth = |&polar: &f64| running_lengths(|turn| surface(on_sphere(polar, turn)))[SEGMENTS];

    // Rows of equilateral triangles with this edge cover the surface.
    let (length, probes): (f64, Vec<f64>) = (meridian[SEGMENTS], polars(15));
    let area = probes.iter().map(girth).sum::<f64>() * length / 16.0;
    let row_height = 0.75_f64.sqrt();
    let edge = (area / row_height / vertices as f64).sqrt();
    let rings = ((length / (edge * row_height)).round() as usize).saturating_sub(1).clamp(1, (vertices - 2) / 3);

    // Each ring gets three vertices, and the rest are shared out by girth, rounding the running total.
    let polars: Vec<f64> = polars(rings);
    let needs: Vec<f64> = polars.iter().map(|polar| (girth(polar) / edge - 3.0).max(0.01)).collect();
    let spare_per_need = (vertices - 2 - 3 * rings) as f64 / needs.iter().sum::<f64>();
    let mut given = 0.0_f64;
    let counts = needs.iter().map(|need| {
        let before = given.round();
        given += need * spare_per_need;
        3 + (given.round() - before) as usize
    });
    polars.iter().copied().zip(counts).collect()
}

/// Joins two rings of vertices by a band of triangles. A pole is a ring of one vertex and no edge.
fn stitch(faces: &mut Vec<[u32; 3]>, lower: &Range<usize>, upper: &Range<usize>) {
    let vertex = |ring: &Range<usize>, step: usize| (ring.start + step % ring.len()) as u32;
    let edges = |ring: &Range<usize>| if ring.len() == 1 { 0 } else { ring.len() };
    let (mut low, mut up) = (0, 0);
    while low < edges(lower) || up < edges(upper) {
        let lower_is_behind = (2 * low + 1) * upper.len() <= (2 * up + 1) * lower.len();
        if up == edges(upper) || (low < edges(lower) && lower_is_behind) {
            faces.push([vertex(lower, low), vertex(lower, low + 1), vertex(upper, up)]);
            low += 1;
        } else {
            faces.push([vertex(lower, low), vertex(upper, up + 1), vertex(upper, up)]);
            up += 1;
        }
    }
}

/// Replaces an edge by the other diagonal of its two triangles wherever Delaunay's rule asks for it.
fn flip_edges(mesh: &mut Mesh) {
    let sides = |[a, b, c]: [u32; 3]| [(a, b), (b, c), (c, a)];
    let mut face_of: HashMap<(u32, u32), usize> = HashMap::with_capacity(3 * mesh.faces.len());
    for (index, &face) in mesh.faces.iter().enumerate() {
        face_of.extend(sides(face).map(|side| (side, index)));
    }
    let edges: Vec<(u32, u32)> = mesh.faces.iter().flat_map(|&face| sides(face)).filter(|(a, b)| a < b).collect();
    for (a, b) in edges {
        let (left, right) = (face_of[&(a, b)], face_of[&(b, a)]);
        let [c, d] = [left, right].map(|face| mesh.faces[face].iter().sum::<u32>() - a - b);
        if is_worth_flipping([a, b, c, d].map(|v| mesh.vertices[v as usize])) && !face_of.contains_key(&(c, d)) {
            face_of.remove(&(a, b));
            face_of.remove(&(b, a));
            for (index, face) in [(left, [a, d, c]), (right, [b, c, d])] {
                mesh.faces[index] = face;
                face_of.extend(sides(face).map(|side| (side, index)));
            }
        }
    }
}

/// Whether the angles opposite `a b` add up to over a half turn, and the diagonal `c d` would not make a crease.
fn is_worth_flipping([a, b, c, d]: [Point; 4]) -> bool {
    let cosine = |apex: Point| (a - apex).normalize().dot(&(b - apex).normalize());
    cosine(c) + cosine(d) < 0.0 && (d - a).cross(&(c - a)).dot(&(c - b).cross(&(d - b))) > 0.0
}

/// Slides each vertex along the surface towards the middle of its triangles.
fn relax(mesh: &mut Mesh, sphere: &mut [Point], surface: Surface) {
    const NUDGE: f64 = 1e-5;
    let mut moments = vec![Point::zeros(); sphere.len()];
    let mut reaches = vec![f64::INFINITY; sphere.len()];
    let areas = mesh.vertex_areas();
    for face in &mesh.faces {
        let [a, b, c] = face.map(|v| mesh.vertices[v as usize]);
        let moment = (a + b + c) / 3.0 * ((b - a).cross(&(c - a)).norm() / 6.0);
        for (&vertex, &next) in face.iter().zip(&[face[1], face[2], face[0]]) {
            let (vertex, next) = (vertex as usize, next as usize);
            moments[vertex] += moment;
            reaches[vertex] = reaches[vertex].min((sphere[next] - sphere[vertex]).norm() / 4.0);
        }
    }
    for (index, (position, point)) in mesh.vertices.iter_mut().zip(sphere).enumerate() {
        let first = point.cross(&if point.z.abs() < 0.5 { Point::z() } else { Point::x() }).normalize();
        let tangents = [first, point.cross(&first)];
        let slopes = tangents.map(|tangent| (surface((*point + tangent * NUDGE).normalize()) - *position) / NUDGE);
        let jacobian = Matrix3x2::from_columns(&slopes);
        let wanted = jacobian.tr_mul(&(moments[index] / areas[index] - *position));
        let step = jacobian.tr_mul(&jacobian).try_inverse().map_or(Vector2::zeros(), |inverse| inverse * wanted);
        // On a coarse mesh the linear step is not to be trusted far.
        *point = (*point + Matrix3x2::from_columns(&tangents) * step.cap_magnitude(reaches[index])).normalize();
        *position = surface(*point);
    }
}
