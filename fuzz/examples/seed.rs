//! Writes a first corpus for each target: `cargo run --release --example seed`.

use std::fs;
use std::path::Path;

use longshape_fuzz::encodings::{NAMES, encode};
use longshape_fuzz::{table, tetrahedron};

const TEXTS: [(&str, &str); 9] = [
    ("table", "\u{feff}A title\r\n\r\nid;\"age, years\";n\r\n007;40,5;1.000,5\r\n7;NA;\r\n"),
    ("table", "# qdec\nfsid fsid-base years\na_1 a 0\na_2 a 1.5e0\n"),
    ("table", r#"{"data": [{"name": "a", "age": 4.5, "local_particles_1": "a.particles"}, {"name": null}]}"#),
    ("formula", "cbind(y, log(volume(a, b))) ~ (t + g + factor(k))^2 - t:g + (t | id)"),
    ("formula", "y ~ 0 + ns(t, 3) + `g` + (t || id)"),
    ("formula", "y ~ log(t) + I(t^2) * g + (1 | id)"),
    ("formula", "t:gb - 0.5 * (t + gb)"),
    ("formula", "t=20:40:2.5"),
    ("formula", "meshes/{id}_{k}.vtk"),
];

fn main() -> std::io::Result<()> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let mut seeds: Vec<(String, Vec<u8>)> = NAMES.map(|name| (name.into(), encode(&tetrahedron(), name))).into();
    for entry in fs::read_dir(root.join("../tests/data/meshes"))? {
        let entry = entry?;
        seeds.push((entry.file_name().to_string_lossy().into(), fs::read(entry.path())?));
    }
    seeds.push(("table".into(), table().into()));
    seeds.extend(TEXTS.map(|(target, text)| (target.into(), text.into())));
    for (number, (name, bytes)) in seeds.iter().enumerate() {
        let target = match name.rsplit('.').next().unwrap_or_default() {
            "gii" => "gifti",
            "white" => "freesurfer",
            "m" => "enigma",
            "md" | "gitattributes" => continue,
            other => other,
        };
        let folder = root.join("corpus").join(target);
        fs::create_dir_all(&folder)?;
        fs::write(folder.join(format!("seed-{number}")), bytes)?;
    }
    Ok(())
}
