//! The generated templates, and the resampling of users' own.

use std::collections::HashSet;
use std::path::Path;

use longshape::mesh::{Mesh, MeshFile};
use longshape::simulate::{StructureOptions, Template};

use crate::support::sample;

fn assert_is_closed_outward_sphere(mesh: &Mesh, vertices: usize) {
    assert_eq!((mesh.vertices.len(), mesh.faces.len()), (vertices, 2 * vertices - 4), "Euler's formula");
    let sides: HashSet<(u32, u32)> = mesh.faces.iter().flat_map(|&[a, b, c]| [(a, b), (b, c), (c, a)]).collect();
    assert_eq!(sides.len(), 3 * mesh.faces.len(), "a side is used twice with {vertices} vertices");
    assert!(sides.iter().all(|&(a, b)| sides.contains(&(b, a))), "a hole with {vertices} vertices");
    assert!(mesh.signed_volume() > 0.0);
}

/// In degrees.
fn smallest_angle(mesh: &Mesh) -> f64 {
    let corners = mesh.faces.iter().flat_map(|&[a, b, c]| [[a, b, c], [b, c, a], [c, a, b]]);
    let angle = |corner: [u32; 3]| {
        let [a, b, c] = corner.map(|vertex| mesh.vertices[vertex as usize]);
        (b - a).angle(&(c - a)).to_degrees()
    };
    corners.map(angle).fold(f64::INFINITY, f64::min)
}

fn load_resampled(mesh: &Mesh, vertices: usize) -> longshape::Result<Mesh> {
    let mut file = tempfile::Builder::new().suffix(".ply").tempfile().unwrap();
    MeshFile::new(mesh).write_ply(&mut file).unwrap();
    StructureOptions::load(file.path(), Some(vertices)).map(|structure| structure.template)
}

#[test]
fn templates_are_closed_with_exactly_the_vertices_asked_for() {
    for template in [Template::LeftPutamen, Template::RightCaudate] {
        for vertices in (12..130).chain([162, 642, 1000, 4001]) {
            let mesh = template.mesh(vertices).unwrap();
            assert_is_closed_outward_sphere(&mesh, vertices);
            // A coarse mesh cannot go round the caudate's thin tail without narrow triangles.
            let least = if vertices < 500 { 10.0 } else { 20.0 };
            assert!(smallest_angle(&mesh) > least, "{template:?}, {vertices}: {}", smallest_angle(&mesh));
        }
    }
}

#[test]
fn bundled_files_match_the_generator() {
    for template in Template::ALL {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("meshes/{}.ply", template.name()));
        let folder = tempfile::tempdir().unwrap();
        let regenerate = std::env::var_os("LONGSHAPE_REGENERATE").is_some();
        let fresh = if regenerate { path.clone() } else { folder.path().join("fresh.ply") };
        template.write_file(&mut std::fs::File::create(&fresh).unwrap()).unwrap();

        let (stored, fresh) = (Mesh::read(&path).unwrap(), Mesh::read(&fresh).unwrap());
        assert!(stored.faces == fresh.faces, "regenerate {path:?} as meshes/README.md says");
        // Platforms may round a sine differently.
        assert!(stored.vertices.iter().zip(&fresh.vertices).all(|(a, b)| (a - b).norm() < 1e-4));
        assert!(String::from_utf8_lossy(&std::fs::read(&path).unwrap()).contains("comment Synthetic"));
        assert_is_closed_outward_sphere(&stored, Template::DEFAULT_VERTICES);
        assert!(regenerate || template.mesh(Template::DEFAULT_VERTICES).unwrap() == stored);
    }
}

#[test]
fn a_mesh_file_is_resampled_to_any_size() {
    let original = Template::RightCaudate.mesh(1000).unwrap();
    for (vertices, least_share_of_volume) in [(12, 0.0), (42, 0.4), (500, 0.95), (1001, 0.9999), (6000, 0.9999)] {
        let mesh = load_resampled(&original, vertices).unwrap();
        assert_is_closed_outward_sphere(&mesh, vertices);
        let share = mesh.signed_volume() / original.signed_volume();
        assert!(share > least_share_of_volume && share < 1.0001, "{vertices}: {share}");
    }
}

#[test]
fn an_open_surface_is_resampled_and_a_point_set_is_refused() {
    let mut half = Template::RightPutamen.mesh(600).unwrap();
    half.faces.retain(|face| face.iter().all(|&vertex| vertex < 300));
    for vertices in [60, 900] {
        let mesh = load_resampled(&half, vertices).unwrap();
        assert_eq!(mesh.vertices.len(), vertices);
        assert!((mesh.area() / half.area() - 1.0).abs() < 0.2);
    }
    half.faces.clear();
    assert!(load_resampled(&half, 60).unwrap_err().to_string().contains("leave out --vertices"));
}

#[test]
#[ignore = "needs LONGSHAPE_SAMPLES"]
fn samples_of_real_anatomy_have_the_size_and_place_of_the_templates() {
    let bounds = |mesh: &Mesh| {
        let first = mesh.vertices[0];
        mesh.vertices.iter().fold([first, first], |[low, high], vertex| [low.inf(vertex), high.sup(vertex)])
    };
    for template in Template::ALL {
        let atlas = Mesh::read(&sample(&format!("data/striatum-cit168/{}.ply", template.name()))).unwrap();
        let mesh = template.mesh(Template::DEFAULT_VERTICES).unwrap();
        assert!((mesh.signed_volume() / atlas.signed_volume() - 1.0).abs() < 0.1, "{template:?}");
        for (ours, real) in bounds(&mesh).iter().zip(bounds(&atlas)) {
            assert!((ours - real).amax() < 5.0, "{template:?}: {ours} against {real}");
        }
    }
}
