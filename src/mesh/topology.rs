//! Whether a mesh is sound, whether it is closed, and whether two meshes have the same faces.

use super::Mesh;
use crate::base::limits::MESH_COORDINATE;

impl Mesh {
    /// Says what is wrong if there is no vertex, a coordinate is no usable number, or a face names no vertex.
    pub(crate) fn validate(&self) -> Result<(), String> {
        let count = self.vertices.len();
        if count == 0 {
            return Err("it has no vertices".into());
        }
        // The folds have no early exit, so that they are vectorised; only a faulty mesh is searched.
        let usable =
            |point: &super::Point| point.data.0[0].iter().fold(true, |ok, x| ok & (x.abs() <= MESH_COORDINATE));
        if !self.vertices.iter().fold(true, |ok, point| ok & usable(point))
            && let Some((index, point)) = self.vertices.iter().enumerate().find(|(_, point)| !usable(point))
        {
            return Err(format!(
                "vertex {index} (counted from 0) is at {:?}, but coordinates must be numbers within \
                 ±{MESH_COORDINATE:e}; make the mesh again",
                point.as_slice()
            ));
        }
        let (corners, end) = (self.faces.as_flattened(), u32::try_from(count).unwrap_or(u32::MAX));
        if !corners.iter().fold(true, |ok, &corner| ok & (corner < end))
            && let Some(at) = corners.iter().position(|&corner| corner >= end)
        {
            return Err(format!(
                "triangle {} names vertex {} (counted from 0), but there are only {count}; export the mesh again",
                at / 3,
                corners[at]
            ));
        }
        Ok(())
    }

    /// Whether the faces enclose a volume: each edge is crossed as often one way as the other.
    /// Vertices in the same place count as one, since exporters split them at seams.
    pub fn is_closed(&self) -> bool {
        let place = |point: &super::Point| point.iter().fold(0, |hash, x| mix(hash ^ (x + 0.0).to_bits()));
        let keys: Vec<(u64, u64)> = self.vertices.iter().map(place).map(|key| (key, mix(key))).collect();
        // An edge and its reverse cancel, and any other edges do so only by a chance near 2^-64.
        let edge = |from: u32, to: u32| {
            let (from, to) = (keys[from as usize], keys[to as usize]);
            from.0.wrapping_mul(to.1).wrapping_sub(to.0.wrapping_mul(from.1))
        };
        let edges = self.faces.iter().flat_map(|&[a, b, c]| [edge(a, b), edge(b, c), edge(c, a)]);
        !self.faces.is_empty() && edges.fold(0, u64::wrapping_add) == 0
    }

    /// Whether both have the same triangles, in any order and with either winding.
    pub fn same_faces(&self, other: &Self) -> bool {
        let triangle = |face: &[u32; 3]| mix(face.iter().fold(0, |sum, &corner| mix(corner.into()).wrapping_add(sum)));
        let digest = |mesh: &Self| mesh.faces.iter().map(triangle).fold(0, u64::wrapping_add);
        self.faces == other.faces || self.faces.len() == other.faces.len() && digest(self) == digest(other)
    }
}

/// SplitMix64's scrambler.
fn mix(value: u64) -> u64 {
    let value = value.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let value = (value ^ value >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let value = (value ^ value >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    value ^ value >> 31
}
