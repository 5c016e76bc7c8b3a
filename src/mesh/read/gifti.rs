//! GIFTI surfaces in each encoding, row or column major. Coordinates are taken as stored, without their transforms.

use std::path::Path;

use roxmltree::Node;

use super::binary::{Order, Scalar};
use super::sink::{Sink, indices, within_limit};
use super::text::{Scanner, quote};
use super::{Parsed, xml};
use crate::base::limits::{MESH_TRIANGLES, MESH_VERTICES};

pub fn parse(bytes: &[u8], path: &Path, sink: &mut Sink) -> Parsed {
    let text = String::from_utf8_lossy(bytes);
    let document = xml::document(&text)?;
    let array = |intent| {
        xml::children(document.root_element(), "DataArray").find(|array| array.attribute("Intent") == Some(intent))
    };
    let points = array("NIFTI_INTENT_POINTSET").ok_or("it holds values but no points; give the .surf.gii file")?;
    within_limit(xml::count(points, "Dim0")?, "vertices", MESH_VERTICES)?;
    sink.vertices(&rows(points, path)?)?;
    let Some(triangles) = array("NIFTI_INTENT_TRIANGLE") else { return Ok(()) };
    within_limit(xml::count(triangles, "Dim0")?, "triangles", MESH_TRIANGLES)?;
    let add =
        |sink: &mut Sink| indices(&rows(triangles, path)?)?.chunks(3).try_for_each(|corners| sink.polygon(corners));
    if triangles.attribute("Encoding") == Some(EXTERNAL) {
        return add(sink);
    }
    let element = &text.as_bytes()[triangles.range()];
    sink.faces("gifti", element, |sink| add(sink).map(|()| element.len()))?;
    Ok(())
}

const EXTERNAL: &str = "ExternalFileBinary";

/// An array of three columns, row by row.
fn rows(array: Node, path: &Path) -> Parsed<Vec<f64>> {
    let (rows, columns) = (xml::count(array, "Dim0")?, xml::count(array, "Dim1")?);
    if columns != 3 {
        return Err(format!("an array of points or triangles has {columns} columns, not 3"));
    }
    let count = 3 * rows;
    let scalar = Scalar::named(xml::attribute(array, "DataType")?.trim_start_matches("NIFTI_TYPE_"))?;
    let big = array.attribute("Endian").is_some_and(|name| name.contains("Big") || name.contains("BIG"));
    let order = if big { Order::Big } else { Order::Little };
    let data = || xml::child(array, "Data").map(xml::content);
    let numbers = match xml::attribute(array, "Encoding")? {
        "ASCII" => {
            scalar.scan(&mut Scanner::new(data()?), count).map_err(|problem| format!("in an array, {problem}"))?
        }
        "Base64Binary" => scalar.decode(&xml::base64(data()?)?, count, order)?,
        "GZipBase64Binary" => {
            let mut plain = Vec::new();
            xml::inflate(&xml::base64(data()?)?, &mut plain, count * scalar.size())?;
            scalar.decode(&plain, count, order)?
        }
        EXTERNAL => {
            // The standard puts that file in the same folder.
            let name = Path::new(xml::attribute(array, "ExternalFileName")?).file_name().unwrap_or_default();
            let mut bytes = Vec::new();
            super::load(&path.with_file_name(name), &mut bytes).map_err(|error| format!("its data are in {error}"))?;
            scalar.decode(bytes.get(xml::count(array, "ExternalFileOffset")?..).unwrap_or_default(), count, order)?
        }
        other => return Err(format!("{} is not an encoding of GIFTI", quote(other.as_bytes()))),
    };
    if array.attribute("ArrayIndexingOrder") == Some("ColumnMajorOrder") {
        return Ok((0..count).map(|index| numbers[index % 3 * rows + index / 3]).collect());
    }
    Ok(numbers)
}
