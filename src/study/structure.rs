//! The pipeline of one structure: read, screen, align and measure its scans, and say what the user should know.

use std::collections::HashMap;
use std::time::Instant;

use super::corpus::{Corpus, Record, Reference};
use super::scans::Scans;
use super::screen::quartiles;
use super::{Align, Findings, Measures, ScanMeasures, Structure, shapeworks};
use crate::mesh::{Cloud, Space};
use crate::table::list_some;
use crate::{Error, Observer, Result};

/// How many references are tried when most scans seem wrong.
const ATTEMPTS: usize = 3;
/// Scans that stay as they are seem unaligned if they lie this many times as far from the mean as they need to.
const UNALIGNED: f64 = 3.0;

/// How to load one structure.
#[derive(Clone, Copy)]
pub struct Loader<'a> {
    pub scans: Scans<'a>,
    pub align: Align,
    /// False where only volumes or areas are wanted.
    pub need_correspondence: bool,
    pub observer: &'a dyn Observer,
}

impl Loader<'_> {
    /// The measures and, if the meshes are in correspondence, the aligned structure.
    pub fn load(&self, reference: Reference, findings: &mut Findings) -> Result<(Measures, Option<Structure>)> {
        let name = self.scans.name;
        let (corpus, mean) = self.screen(reference, findings)?;
        let (structure, records) = match mean {
            Some(mean) => {
                let (structure, records) = corpus.into_structure(name, mean);
                (Some(structure), records)
            }
            None => (None, corpus.records),
        };
        self.note_repeated_files(findings);
        match &structure {
            Some(structure) => self.note_poses(structure, &records, findings),
            None => findings.notes.push(format!(
                "{name}: the meshes are not in correspondence, which volumes and areas do not need; their shapes \
                 were not screened"
            )),
        }
        match shapeworks::describe(&self.scans, &records) {
            Some(Ok(note)) => findings.notes.push(note),
            Some(Err(warning)) => findings.warnings.push(warning),
            None => {}
        }
        let measure = |(scan, record): (usize, &Record)| ScanMeasures {
            file: self.scans.file(scan).to_owned(),
            line: self.scans.table.line(self.scans.rows[scan]),
            volume: record.volume,
            area: record.area,
            distance: structure.is_some().then_some(record.distance),
        };
        let measures =
            Measures { structure: name.to_owned(), scans: records.iter().enumerate().map(measure).collect() };
        Ok((measures, structure))
    }

    /// A corpus without a bad scan, and its mean. If most scans seem wrong, the odd one is more likely the reference,
    /// so others are tried before any scan is blamed.
    fn screen(&self, mut reference: Reference, findings: &mut Findings) -> Result<(Corpus, Option<Cloud>)> {
        let mut fewest: Option<Vec<(usize, String)>> = None;
        for _ in 0..ATTEMPTS {
            let mut corpus = self.read(reference, findings)?;
            self.observer.stage(&format!("aligning {}", self.scans.name), 0);
            let mean = (self.need_correspondence || !corpus.lacks_correspondence()).then(|| corpus.converge());
            let problems = corpus.problems(&self.scans, self.need_correspondence);
            if problems.is_empty() {
                if self.align != Align::None && (corpus.base.len() < 3 || corpus.usual_radius() == 0.0) {
                    let name = self.scans.name;
                    return Err(Error::input(format!(
                        "aligning `{name}` takes three distinct vertices; use --align none"
                    )));
                }
                return Ok((corpus, mean));
            }
            let odd: Vec<usize> =
                problems.iter().map(|&(scan, _)| scan).filter(|&scan| corpus.records[scan].is_readable()).collect();
            let sound = corpus.records.len() - problems.len();
            if fewest.as_ref().is_none_or(|fewest| problems.len() < fewest.len()) {
                fewest = Some(problems);
            }
            if odd.len() <= sound {
                break;
            }
            reference = Reference::at(&self.scans, odd[odd.len() / 2]).map_err(Error::input)?;
        }
        let mut problems = fewest.expect("every attempt has failed");
        problems.sort_by_key(|&(scan, _)| self.scans.rows[scan]);
        Err(Error::from_problems(problems.into_iter().map(|(_, problem)| problem).collect()))
    }

    /// Reads the scans, and once more if most are tagged with another space than the reference.
    fn read(&self, reference: Reference, findings: &mut Findings) -> Result<Corpus> {
        let start = Instant::now();
        let mut corpus = Corpus::read(&self.scans, reference, self.align, self.observer)?;
        let [ras, lps] = [Space::Ras, Space::Lps].map(|space| corpus.tagged(space));
        if ras > 0 && lps > 0 {
            let (most, rest) = if ras > lps { (Space::Ras, Space::Lps) } else { (Space::Lps, Space::Ras) };
            if corpus.reference.space != Some(most) {
                let scan = corpus.records.iter().position(|record| record.space == Some(most)).unwrap_or_default();
                drop(corpus);
                let reference = Reference::at(&self.scans, scan).map_err(Error::input)?;
                corpus = Corpus::read(&self.scans, reference, self.align, self.observer)?;
            }
            let (name, count, most, rest) = (self.scans.name, ras.min(lps), most.name(), rest.name());
            findings.notes.push(format!("{name}: {count} scans tagged SPACE={rest} were converted to {most}"));
        }
        findings.seconds.read += start.elapsed().as_secs_f64();
        Ok(corpus)
    }

    /// A file in two rows is a slip, or a pattern that lacks the visit, and would pass for an absence of change.
    fn note_repeated_files(&self, findings: &mut Findings) {
        let mut first_use = HashMap::new();
        let repeats = (0..self.scans.len()).filter(|&scan| {
            let file = self.scans.file(scan);
            !file.is_empty() && *first_use.entry(file).or_insert(scan) != scan
        });
        let repeats: Vec<String> = repeats.map(|scan| self.scans.label(scan)).collect();
        if !repeats.is_empty() {
            let (name, list) = (self.scans.name, list_some(repeats));
            findings.warnings.push(format!("{name}: some files stand in more than one row: {list}"));
        }
    }

    fn note_poses(&self, structure: &Structure, records: &[Record], findings: &mut Findings) {
        let name = self.scans.name;
        if self.align == Align::None {
            let [_, as_given, _] = quartiles(records.iter().map(|record| record.distance));
            let [_, radius, _] = quartiles(records.iter().map(|record| record.radius));
            let fitted = |record: &Record| {
                let at_unit_size = record.fit.map_or(0.0, |fit| fit.distance);
                (at_unit_size * radius).hypot(record.radius - radius)
            };
            let [_, aligned, _] = quartiles(records.iter().map(fitted));
            if as_given > UNALIGNED * aligned && as_given > 0.1 * radius {
                findings.warnings.push(format!(
                    "{name}: the scans seem not to be aligned, so their positions will pass for shape: they lie \
                     {as_given:.3} from their mean; leave out --align none unless that is meant"
                ));
            }
        } else if structure.mean.vertices.iter().all(|point| point.z == 0.0) {
            // The last row of a scan's rotation is the side of its plane that now faces up.
            let up = structure.frame.rotation.column(2).transpose();
            let side = |sign: f64| {
                (0..records.len()).filter(move |&scan| records[scan].rotation.row(2).dot(&up) * sign > 0.999)
            };
            let turned = if side(-1.0).count() <= side(1.0).count() { side(-1.0) } else { side(1.0) };
            let turned: Vec<String> = turned.map(|scan| self.scans.label(scan)).collect();
            if !turned.is_empty() {
                findings.notes.push(format!(
                    "{name}: {} of the {} flat scans are mirror images of the rest, and were turned over: {}",
                    turned.len(),
                    records.len(),
                    list_some(&turned)
                ));
            }
        }
    }
}
