//! Writes a mesh in each format that the library reads, for the tests and for the reading benchmark.

use std::io::Write;

use base64::Engine;
use longshape::mesh::Mesh;

/// A file name for each encoding that [`encode`] writes. The last has no faces.
pub const NAMES: [&str; 17] = [
    "little.ply",
    "big-normals.ply",
    "ascii.ply",
    "ascii-4.2.vtk",
    "ascii-5.1.vtk",
    "binary-4.2.vtk",
    "binary-5.1.vtk",
    "ascii.vtp",
    "base64.vtp",
    "zlib.vtp",
    "ascii.gii",
    "base64.gii",
    "zlib-columns.gii",
    "freesurfer.white",
    "text.obj",
    "text.m",
    "text.particles",
];

/// The mesh in single precision, in the encoding of one of [`NAMES`].
pub fn encode(mesh: &Mesh, name: &str) -> Vec<u8> {
    let points = mesh.vertices.iter().map(|point| [point.x as f32, point.y as f32, point.z as f32]).collect();
    let data = Data { points, faces: mesh.faces.clone() };
    let (style, format) = name.rsplit_once('.').unwrap();
    match format {
        "ply" => data.ply(style),
        "vtk" => data.vtk(style),
        "vtp" => data.vtp(style).into_bytes(),
        "gii" => data.gifti(style).into_bytes(),
        "white" => {
            let counts = [data.points.len() as u32, data.faces.len() as u32];
            let numbers = [big(&counts), big(&data.point_words()), big(data.faces.as_flattened())];
            [b"\xff\xff\xfecreated by a test\n\n".to_vec(), numbers.concat()].concat()
        }
        "obj" => (data.point_lines(|_| "v ".into()) + &data.face_lines(|_| "f ".into(), 1)).into_bytes(),
        "m" => {
            let vertices = data.point_lines(|index| format!("Vertex {} ", index + 1));
            (vertices + &data.face_lines(|index| format!("Face {} ", index + 1), 1)).into_bytes()
        }
        "particles" => data.point_lines(|_| String::new()).into_bytes(),
        _ => panic!("no encoding is called {name}"),
    }
}

struct Data {
    points: Vec<[f32; 3]>,
    faces: Vec<[u32; 3]>,
}

impl Data {
    fn point_lines(&self, prefix: impl Fn(usize) -> String) -> String {
        self.points
            .iter()
            .enumerate()
            .map(|(index, [x, y, z])| format!("{}{x:?} {y:?} {z:?}\n", prefix(index)))
            .collect()
    }

    fn face_lines(&self, prefix: impl Fn(usize) -> String, first: u32) -> String {
        let faces = self.faces.iter().map(|face| face.map(|corner| corner + first));
        faces.enumerate().map(|(index, [a, b, c])| format!("{}{a} {b} {c}\n", prefix(index))).collect()
    }

    fn point_words(&self) -> Vec<u32> {
        self.points.as_flattened().iter().map(|x| x.to_bits()).collect()
    }

    /// Where each face ends, from face `first` on.
    fn offsets(&self, first: u32) -> Vec<u32> {
        (first..=self.faces.len() as u32).map(|face| 3 * face).collect()
    }

    fn ply(&self, style: &str) -> Vec<u8> {
        let faces =
            |bytes: fn(&[u32]) -> Vec<u8>| self.faces.iter().flat_map(move |face| [vec![3], bytes(face)].concat());
        let (format, extra, body): (_, _, Vec<u8>) = match style {
            "ascii" => {
                ("ascii", "", (self.point_lines(|_| String::new()) + &self.face_lines(|_| "3 ".into(), 0)).into())
            }
            "little" => {
                ("binary_little_endian", "", little(&self.point_words()).into_iter().chain(faces(little)).collect())
            }
            _ => {
                let rows: Vec<u32> = self.point_words().chunks(3).flat_map(|xyz| [xyz, &[0; 3]].concat()).collect();
                let normals = "property float nx\nproperty float ny\nproperty float nz\n";
                ("binary_big_endian", normals, big(&rows).into_iter().chain(faces(big)).collect())
            }
        };
        let header = format!(
            "ply\nformat {format} 1.0\nelement vertex {}\nproperty float x\nproperty float y\nproperty float z\n{extra}\
             element face {}\nproperty list uchar int vertex_indices\nend_header\n",
            self.points.len(),
            self.faces.len()
        );
        [header.into_bytes(), body].concat()
    }

    fn vtk(&self, style: &str) -> Vec<u8> {
        let (encoding, version) = style.split_once('-').unwrap();
        let (binary, faces) = (encoding == "binary", self.faces.len());
        let array = |words: &[u32]| if binary { big(words) } else { text(words).into_bytes() };
        let header =
            format!("# vtk DataFile Version {version}\ntitle\n{}\nDATASET POLYDATA\n", encoding.to_uppercase());
        let mut parts = vec![
            format!("{header}POINTS {} float\n", self.points.len()).into_bytes(),
            if binary { big(&self.point_words()) } else { self.point_lines(|_| String::new()).into_bytes() },
        ];
        if version == "4.2" {
            let cells: Vec<u32> = self.faces.iter().flat_map(|&[a, b, c]| [3, a, b, c]).collect();
            parts.extend([format!("\nPOLYGONS {faces} {}\n", 4 * faces).into_bytes(), array(&cells)]);
        } else {
            parts.push(format!("\nPOLYGONS {} {}\nOFFSETS vtktypeint32\n", faces + 1, 3 * faces).into_bytes());
            parts.extend([array(&self.offsets(0)), b"\nCONNECTIVITY vtktypeint32\n".to_vec()]);
            parts.push(array(self.faces.as_flattened()));
        }
        parts.push(b"\n".to_vec());
        parts.concat()
    }

    fn vtp(&self, style: &str) -> String {
        let array = |attributes: &str, words: &[u32], as_text: String| {
            let (bytes, size) = (little(words), 4 * words.len() as u32);
            let (format, content) = match style {
                "ascii" => ("ascii", as_text),
                "base64" => ("binary", base64(&[little(&[size]), bytes].concat())),
                _ => ("binary", base64(&little(&[1, size, size, zlib(&bytes).len() as u32])) + &base64(&zlib(&bytes))),
            };
            format!("<DataArray {attributes} format=\"{format}\">\n{content}\n</DataArray>")
        };
        let indices = |name: &str, words: &[u32]| array(&format!("type=\"Int32\" Name=\"{name}\""), words, text(words));
        format!(
            "<VTKFile type=\"PolyData\" byte_order=\"LittleEndian\" {}><PolyData>\n\
             <Piece NumberOfPoints=\"{}\" NumberOfPolys=\"{}\">\n<Points>{}</Points>\n<Polys>{}{}</Polys>\n\
             </Piece></PolyData></VTKFile>\n",
            if style == "zlib" { "compressor=\"vtkZLibDataCompressor\"" } else { "" },
            self.points.len(),
            self.faces.len(),
            array(
                "type=\"Float32\" NumberOfComponents=\"3\"",
                &self.point_words(),
                self.point_lines(|_| String::new())
            ),
            indices("connectivity", self.faces.as_flattened()),
            indices("offsets", &self.offsets(1)),
        )
    }

    fn gifti(&self, style: &str) -> String {
        let array = |intent: &str, kind: &str, words: &[u32], as_text: String| {
            let columns: Vec<u32> = (0..3).flat_map(|axis| words.iter().skip(axis).step_by(3).copied()).collect();
            let (encoding, order, endian, content) = match style {
                "ascii" => ("ASCII", "Row", "Little", as_text),
                "base64" => ("Base64Binary", "Row", "Big", base64(&big(words))),
                _ => ("GZipBase64Binary", "Column", "Little", base64(&zlib(&little(&columns)))),
            };
            format!(
                "<DataArray Intent=\"NIFTI_INTENT_{intent}\" DataType=\"NIFTI_TYPE_{kind}\" Dim0=\"{}\" Dim1=\"3\" \
                 ArrayIndexingOrder=\"{order}MajorOrder\" Encoding=\"{encoding}\" Endian=\"{endian}Endian\">\
                 <Data>{content}</Data></DataArray>\n",
                words.len() / 3
            )
        };
        format!(
            "<?xml version=\"1.0\"?>\n<!DOCTYPE GIFTI SYSTEM \"gifti.dtd\">\n<GIFTI Version=\"1.0\">\n{}{}</GIFTI>\n",
            array("POINTSET", "FLOAT32", &self.point_words(), self.point_lines(|_| String::new())),
            array("TRIANGLE", "INT32", self.faces.as_flattened(), self.face_lines(|_| String::new(), 0)),
        )
    }
}

fn little(words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

fn big(words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_be_bytes()).collect()
}

fn text(words: &[u32]) -> String {
    words.chunks(9).map(|line| line.iter().map(|word| format!("{word} ")).collect::<String>() + "\n").collect()
}

fn base64(bytes: &[u8]) -> String {
    base64::engine::general_purpose::STANDARD.encode(bytes)
}

fn zlib(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}
