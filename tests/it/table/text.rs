//! Text tables as spreadsheets, R, pandas and FreeSurfer save them.

use proptest::prelude::*;

use super::{CLEAN, assert_clean, assert_error, read};
use crate::support::seeded;

fn numbers(text: &str) -> longshape::Result<Vec<f64>> {
    Ok(read(text)?.column("x")?.numbers()?.into_iter().flatten().collect())
}

#[test]
fn ordinary_variants_read_as_the_clean_file() {
    let german = CLEAN.replace(',', ";").replace(".5", ",5").replace("1041.25", "1.041,25");
    for text in [
        CLEAN.to_owned(),
        CLEAN.replace(',', "\t"),
        format!("sep=;\n{german}"),
        format!("Study, second wave\nExported by the clinic, today\n{german}"),
        format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace('\n', "\n\n,,,\n"),
        CLEAN.replace('\n', ",,\n"),
        CLEAN.replace(',', " ,\u{a0}"),
        format!("Striatum study,,,\nExported:,2024,,\n\n{CLEAN}"),
        format!("# one, two, three, four, five\n{CLEAN}"),
        format!("{CLEAN}Total,1081.75,,\nAges are in years\n"),
        CLEAN.replace("8,,", "id,age,group,mesh\n8,n/a,"),
        CLEAN.replace("id,age", "ID,Age").replace('/', "\\"),
        CLEAN.replace("1041.25", "\"1,041.25\"").replace("HIGH", " \"HIGH\""),
        ",id,age,group,mesh\n0,007,40.5,CTRL,a\n1,7,1041.25,HIGH,m/b.ply\n2,8,NaN,LOW,c\n".into(),
        "\"id\" \"age\" \"group\" \"mesh\"\n\"1\" 007 40.5 CTRL a\n\"2\" 7 1041.25 HIGH m/b.ply\n\"3\" 8 NA LOW c\n"
            .into(),
    ] {
        println!("{text}");
        assert_clean(&read(&text).unwrap());
    }
    let utf16: Vec<u8> = format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_clean(&read(utf16).unwrap());
}

#[test]
fn qdec_tables_are_split_on_runs_of_spaces_and_tabs() {
    let table = read("# qdec\nfsid   fsid-base  years\ns1_a \t s1  0\n#s1_x s1 1\ns1_b   s1  1.5\n").unwrap();
    assert_eq!(table.names(), ["fsid", "fsid-base", "years"]);
    assert_eq!(table.column("years").unwrap().numbers().unwrap(), [Some(0.0), Some(1.5)]);
}

#[test]
fn rows_remember_their_lines() {
    let table = read("Title\r\n\r\nid,x,note\r\na,1,\"two\r\nlines\"\r\n\r\n\r\nb,4O.5,\r\n").unwrap();
    assert_eq!((table.line(0), table.line(1)), (4, 8));
    assert_error(table.column("x").unwrap().numbers(), "study/t.csv, line 8: `4O.5` in column `x` is not a number");
}

#[test]
fn a_footer_is_noted() {
    assert!(read(format!("{CLEAN}Mean,540.9,,\n")).unwrap().notes()[0].contains("line 5 (`Mean`)"));
}

#[test]
fn the_file_decides_a_doubtful_decimal_mark() {
    assert_eq!(numbers("id,x\na,1.234\n").unwrap(), [1.234]);
    assert_eq!(numbers("id;x\na;1,234\n").unwrap(), [1.234]);
    assert_eq!(numbers("y\tx\n0,5\t1,234\n").unwrap(), [1.234]);
    assert_eq!(numbers("y;x\n0.5;1.234\n").unwrap(), [1.234]);
    assert_eq!(numbers("id,x\na,\"1,234\"\nb,\"1,234,567\"\n").unwrap(), [1234.0, 1234567.0]);
    assert_eq!(numbers("id;x\na;1 234,5\nb;−2\nc;1,5E+03\n").unwrap(), [1234.5, -2.0, 1500.0]);
}

#[test]
fn an_ambiguous_number_is_an_error() {
    assert_error(numbers("id,x\na,\"1,234\"\n"), "could be 1.234 or 1234");
    assert_error(numbers("y;x\n0,5;14.610\n"), "could be 14.610 or 14610");
    assert_error(numbers("id;x\na;1,5\nb;2.5\n"), "has a decimal comma, but `2.5` on line 3");
    assert_error(numbers("id,x\na,1\nb,inf\n"), "`inf`");
}

#[test]
fn a_code_for_a_missing_value_never_passes_for_a_measurement() {
    let column = |cells: &str| numbers(&format!("x\n{}\n", cells.replace(' ', "\n")));
    for cells in
        ["20 85 -9", "100 5000 -999.0", "0 1 99", "1.2e6 1.6e6 999", "55 90 999.9", "-3 3 -99 9999", "8 20 888"]
    {
        assert_error(column(cells), "like a code for a missing value");
    }
    for cells in ["60 85 99", "-12 -9 4", "0 1 3 9", "200 999 3000", "1 2 998", "0 1 9.99e2", "99 999"] {
        assert_eq!(column(cells).unwrap().len(), cells.split(' ').count());
    }
}

#[test]
fn a_misspelt_or_repeated_column_is_an_error_only_when_used() {
    let table = read("subject,Age (years),x,x,X\na,1,2,3,4\n").unwrap();
    assert_error(table.column("subjcet"), "did you mean `subject`?");
    assert_error(table.column("age"), "did you mean `Age (years)`?");
    assert_error(table.column("icv"), "the choices are `subject`, ");
    assert_error(table.column("x"), "2 columns called `x`");
    assert_eq!(table.column("X").unwrap().cell(0), "4");
}

#[test]
fn labels_that_look_alike_never_become_two_levels() {
    let table = read(b"group,site,note\nctrl,K\xf6ln,\xe9\nCTRL,K\xe4ln,\n").unwrap();
    assert_error(table.column("group").unwrap().labels(), "`CTRL` in column `group` differs only in letter case");
    assert_error(table.column("site").unwrap().labels(), "save the table as CSV UTF-8");
    let table = read("a\u{302}ge,site\nlow,Köln\nlow.,Ko\u{308}ln\n").unwrap();
    assert_error(table.column("âge").unwrap().labels(), "spell them alike");
    assert_eq!(table.column("site").unwrap().labels().unwrap(), [Some("Köln"); 2]);
}

#[test]
fn broken_files_name_the_cause() {
    assert_error(read(""), "empty");
    assert_error(read("id,age\n"), "no rows");
    assert_error(read(CLEAN.replace("40.5", "40,5")), "line 2 has 5 cells, but the header on line 1 has 4");
    assert_error(read(CLEAN.replace("CTRL", "CTRL,left,hand")), "line 2 has 6 cells");
    assert_error(read(CLEAN.replace("HIGH", "\"HIGH")), "line 3 opens a quote");
    assert_error(read("id age sex\na 1 F\nb M\n"), "line 3 has 2 cells");
    assert_error(read(b"\xd0\xcf\x11\xe0\0\0"), "save it as CSV (UTF-8) or xlsx");
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn no_bytes_panic_the_reader(text in "(\\{\"data\":\\[|PK\u{3}\u{4})?([,;\t\n\r \"#.'{}−-]|[0-9]{1,3}|x|NA|Total|\\PC){0,40}", byte: u8) {
        if let Ok(table) = read([text.as_bytes(), &[byte]].concat()) {
            for column in table.columns() {
                prop_assert!(column.numbers().map_or(true, |numbers| numbers.len() == table.len()));
                prop_assert!(column.labels().map_or(true, |labels| labels.len() == table.len()));
            }
        }
    }

    #[test]
    fn what_a_csv_writer_saves_comes_back(
        rows in prop::collection::vec(("[a-z][a-z,;\" \n|]{0,6}[a-z]", -1e4..1e4), 1..12),
        separator in prop::sample::select(&b",;\t"[..]),
    ) {
        let mut writer = csv::WriterBuilder::new().delimiter(separator).from_writer(Vec::new());
        writer.write_record(["id", "note", "x"]).unwrap();
        for (note, x) in &rows {
            let x = format!("{x:?}").replace('.', if separator == b';' { "," } else { "." });
            writer.write_record(["s1", note, &x]).unwrap();
        }
        let table = read(writer.into_inner().unwrap()).unwrap();
        let (notes, numbers) = (table.column("note").unwrap(), table.column("x").unwrap().numbers().unwrap());
        for (row, (note, x)) in rows.iter().enumerate() {
            prop_assert_eq!((notes.cell(row), numbers[row]), (note.as_str(), Some(*x)));
        }
    }
}
