//! FreeSurfer's binary surfaces, in the surface's own coordinates: the volume geometry at the end is not applied.

use super::Parsed;
use super::binary::{Order, Scalar};
use super::sink::{Sink, fits, indices};
use super::text::Scanner;

/// The next byte tells the kind.
pub const SIGNATURE: &[u8] = &[0xff, 0xff];
const TRIANGLES: u8 = 0xfe;

pub fn parse(bytes: &[u8], sink: &mut Sink) -> Parsed {
    if bytes.get(SIGNATURE.len()) != Some(&TRIANGLES) {
        return Err(
            "it is a FreeSurfer file of curvatures or of old-style quadrangles; give a triangle surface, such \
                    as lh.white or what mris_convert writes"
                .into(),
        );
    }
    let mut file = Scanner::new(bytes);
    // "created by ...", and a line that is empty.
    file.line();
    file.skip(usize::from(file.rest().starts_with(b"\n")));
    let counts = Scalar::U32.decode(file.rest(), 2, Order::Big)?;
    let (vertices, faces) = (counts[0] as usize, counts[1] as usize);
    file.skip(8);
    fits(vertices + faces, "vertices and faces", 12, file.rest().len())?;
    sink.vertices(&Scalar::F32.decode(file.rest(), 3 * vertices, Order::Big)?)?;
    file.skip(12 * vertices);
    sink.faces(&format!("freesurfer {faces}"), file.rest(), |sink| {
        let corners = indices(&Scalar::I32.decode(file.rest(), 3 * faces, Order::Big)?)?;
        corners.chunks(3).try_for_each(|triangle| sink.polygon(triangle))?;
        Ok(12 * faces)
    })?;
    Ok(())
}
