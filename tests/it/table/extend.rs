//! Joins and patterns.

use std::path::Path;

use longshape::table::Table;

use super::{assert_error, read};

const SCANS: &str = "participant_id,visit,sex\ns1,1,F\ns1,2,F\ns2,1,M\ns3,1,M\n";

fn join(subjects: &str) -> longshape::Result<Table> {
    read(SCANS)?.join(&Table::from_bytes(subjects.as_bytes(), "bids/participants.tsv".as_ref())?)
}

#[test]
fn a_join_spreads_subjects_over_scans_and_keeps_each_folder_and_line() {
    let table =
        join("sex\tParticipant_ID\tcag\tatlas\nM\ts2\t4O\tb.ply\nF\ts1\t41\ta.ply\nF\ts9\t50\tc.ply\n").unwrap();
    assert_eq!(table.names(), ["participant_id", "visit", "sex", "cag", "atlas"]);
    let cag = table.column("cag").unwrap();
    assert_eq!(cag.texts().collect::<Vec<_>>(), [Some("41"), Some("41"), Some("4O"), None]);
    assert_error(cag.numbers(), "bids/participants.tsv, line 2: `4O`");
    assert_error(table.column("icv"), "study/t.csv with bids/participants.tsv has no column `icv`");
    assert_error(
        join("participant_id,cag\ns1,4O\ns2,41\n").unwrap().column("cag").unwrap().numbers(),
        "is not a number; correct",
    );
    assert_eq!(table.column("atlas").unwrap().path(0).unwrap(), Path::new("bids/a.ply"));
    assert!(table.notes()[0].ends_with("has no row whose `Participant_ID` is `s3`"));
}

#[test]
fn a_key_may_have_several_columns() {
    let table = join("participant_id,visit,score\ns1,2,20\ns1,1,10\ns2,1,30\n").unwrap();
    assert_eq!(table.column("score").unwrap().numbers().unwrap(), [Some(10.0), Some(20.0), Some(30.0), None]);
}

#[test]
fn a_shared_age_is_never_the_key() {
    let join = |subjects: &str| read("age,id\n40,a\n41,a\n50.5,b\n")?.join(&read(subjects)?);
    let table = join("age,id,cag\n40,a,41\n50,b,42\n").unwrap();
    assert_eq!(table.column("cag").unwrap().numbers().unwrap(), [Some(41.0), Some(41.0), Some(42.0)]);
    assert_eq!(table.column("age").unwrap().numbers().unwrap(), [Some(40.0), Some(41.0), Some(50.5)]);
    assert_error(join("age,subject,cag\n40,a,41\n50.5,b,42\n"), "shares only `age`");
}

#[test]
fn a_doubtful_join_is_an_error() {
    assert_error(join("subject,cag\ns1,41\n"), "share no column");
    assert_error(join("participant_id,cag\nsub-s1,41\n"), "it has `sub-s1`");
    assert_error(join("participant_id,cag\ns1,41\ns1,42\n"), "line 3: `s1` is also on line 2");
    assert_error(join("participant_id,cag\ns1,41\nS2,42\n"), "it has `S2`");
    let join = |scans: &str, subjects: &[u8]| read(scans)?.join(&read(subjects)?);
    assert_error(join("id,x\n099,1\n100,2\n", b"id,y\n99,1\n100,2\n"), "is `099`; it has `99`");
    assert_error(join("id,x\na,1\nMüller,2\n", b"id,y\na,1\nM\xfcller,2\n"), "save the table as CSV UTF-8");
    // Row numbers would pair strangers.
    assert_error(join("n,id\n1,a\n2,b\n", b"n,id,y\n1,b,1\n2,a,2\n"), "column `id` is `a`");
}

#[test]
fn a_shared_column_that_disagrees_is_an_error_only_when_used() {
    let table = join("participant_id,sex,cag\ns1,M,41\ns2,M,42\n").unwrap();
    assert_eq!(table.column("cag").unwrap().cell(2), "42");
    assert_error(table.column("sex"), "column `sex` is `F` in study/t.csv, line 2, but `M`");
}

#[test]
fn a_pattern_builds_paths_from_cells() {
    let table = read("subject,visit\n007,01\n7,\n").unwrap();
    let built = table.clone().with_pattern("putamen", "meshes/{Subject}_{visit}.vtk").unwrap();
    let putamen = built.column("putamen").unwrap();
    assert_eq!((putamen.path(0), putamen.path(1)), (Some("study/meshes/007_01.vtk".into()), None));
    assert_error(table.clone().with_pattern("putamen", "{subjet}.vtk"), "did you mean `subject`?");
    assert_error(table.clone().with_pattern("putamen", "{subject.vtk"), "in braces");
    assert_error(table.clone().with_pattern("putamen", "one.vtk"), "in braces");
    assert_error(table.with_pattern("visit", "{subject}.vtk"), "already has a column");
}
