//! A result folder appears whole or not at all, and never at the cost of the user's files.

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use longshape::Result;
use longshape::output::ResultFolder;

use crate::small_study::{FORMULA, SmallStudy};
use crate::support::longshape;

fn stage(out: &Path, force: bool, names: &[&str]) -> Result<ResultFolder> {
    let folder = ResultFolder::create(out, force)?;
    names.iter().try_for_each(|name| folder.write(name, |file| file.write_all(name.as_bytes())))?;
    Ok(folder)
}

fn save(out: &Path, force: bool, names: &[&str]) -> Result<()> {
    stage(out, force, names)?.commit()
}

fn listing(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).unwrap();
    let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

/// Every file under `folder`, with its bytes.
pub fn contents(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut files = BTreeMap::new();
    for name in listing(folder) {
        let path = folder.join(&name);
        if path.is_dir() {
            files.extend(contents(&path).into_iter().map(|(inner, bytes)| (Path::new(&name).join(inner), bytes)));
        } else {
            files.insert(name.into(), fs::read(path).unwrap());
        }
    }
    files
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(outcome: Result<T>, reason: &str) {
    let message = outcome.unwrap_err().to_string();
    assert!(message.contains(reason), "{message}");
}

#[test]
fn nothing_shows_before_the_commit_and_missing_parents_are_made() {
    let root = tempfile::tempdir().unwrap();
    let out = root.path().join("a/b/out");
    drop(stage(&out, false, &["x.csv"]).unwrap());
    assert!(listing(root.path()).is_empty());

    let folder = stage(&out, false, &["x.csv", "maps/y.ply"]).unwrap();
    assert!(!out.exists());
    folder.commit().unwrap();
    assert_eq!(fs::read_to_string(out.join("maps/y.ply")).unwrap(), "maps/y.ply");
    assert_eq!(listing(root.path()), ["a"]);
}

#[test]
fn an_earlier_result_is_replaced_whole_and_only_by_force() {
    let root = tempfile::tempdir().unwrap();
    let out = root.path().join("out");
    fs::create_dir(&out).unwrap();
    save(&out, false, &["old.csv", "maps/old.ply"]).unwrap();
    assert_refused(save(&out, false, &["new.csv"]), "--force");

    fs::write(out.join("maps/.DS_Store"), "").unwrap();
    fs::remove_file(out.join("old.csv")).unwrap();
    save(&out, true, &["new.csv"]).unwrap();
    assert_eq!(listing(&out), [".longshape-files", "new.csv"]);
    assert_eq!(listing(root.path()), ["out"]);
}

#[test]
fn force_never_deletes_what_the_user_made() {
    let root = tempfile::tempdir().unwrap();
    let (own, out) = (root.path().join("own"), root.path().join("out"));
    fs::create_dir(&own).unwrap();
    fs::write(own.join("summary.json"), "{}").unwrap();
    assert_refused(ResultFolder::create(&own, true), "not a longshape result");
    assert_refused(ResultFolder::create(&own.join("summary.json"), true), "is a file");
    assert!(ResultFolder::create(&own.join("summary.json/inner"), true).is_err());

    save(&out, false, &["maps/a.ply"]).unwrap();
    let running = stage(&out, true, &["b.csv"]).unwrap();
    fs::write(out.join("maps/figure.png"), "mine").unwrap();
    assert_refused(ResultFolder::create(&out, true), "figure.png");
    assert_refused(running.commit(), "figure.png");
    assert_eq!(listing(&out.join("maps")), ["a.ply", "figure.png"]);
}

#[test]
fn force_never_deletes_the_inputs() {
    let root = tempfile::tempdir().unwrap();
    let out = root.path().join("cohort");
    save(&out, false, &["meshes/a.ply"]).unwrap();
    let folder = ResultFolder::create(&out, true).unwrap();
    assert_refused(folder.protect([out.join("meshes/../meshes/a.ply")]), "an input of this run");
    assert_refused(folder.protect([&out]), "an input of this run");
    folder.protect([root.path()]).unwrap();
}

#[test]
fn force_never_deletes_a_mesh_that_a_table_names_in_any_way() {
    let study = SmallStudy::new();
    let folder = study.write();
    folder.fit(FORMULA, &[]);
    let before = contents(&folder.path("out"));
    fs::create_dir(folder.path("bids")).unwrap();
    folder.put("bids/subjects.csv", "subject,atlas\ns00,../out/change/shape_HIGH.ply\n");
    let refused = |arguments: &str| {
        let text = folder.run(&[arguments.split(' ').collect(), vec!["--out", "out", "--force"]].concat(), 1);
        assert!(text.contains("an input of this run") && contents(&folder.path("out")) == before, "{text}");
    };
    refused("fit study.csv shape~age --join bids/subjects.csv");
    refused("fit study.csv shape~age --mesh other=out/change/shape_{group}.ply");
    folder.put("study.csv", study.set(0, "shape", "out\\change\\shape_CTRL.ply").set(0, "age", "").csv());
    refused("fit study.csv shape~age");
    refused("compare study.csv volume(shape)~age");
    refused("growth study.csv --subject subject --time age --features volume(shape)");
}

#[test]
fn a_name_cannot_leave_the_folder_or_overwrite_a_file() {
    let root = tempfile::tempdir().unwrap();
    let out = root.path().join("out");
    assert_refused(save(&out, false, &["../x"]), "leaves the result folder");
    assert_refused(save(&out, false, &["x", "x"]), "exists");
    assert!(listing(root.path()).is_empty());
}

#[test]
fn of_two_runs_into_one_folder_the_first_to_finish_is_kept() {
    let root = tempfile::tempdir().unwrap();
    let out = root.path().join("out");
    let (first, second) = (stage(&out, false, &["1"]).unwrap(), stage(&out, false, &["2"]).unwrap());
    first.commit().unwrap();
    assert_refused(second.commit(), "earlier result");
    assert_eq!(listing(&out), [".longshape-files", "1"]);
}

#[test]
fn the_current_folder_can_be_the_result() {
    let root = tempfile::tempdir().unwrap();
    for template in ["putamen", "caudate"] {
        let arguments = ["simulate", "--out", ".", "--force", "--subjects=8", "--vertices=12", "--template", template];
        longshape().current_dir(&root).args(arguments).assert().success();
        assert_eq!(listing(root.path()), [".longshape-files", "meshes", "study.csv", "truth", "truth.json"]);
        assert_eq!(listing(&root.path().join("meshes")), [template]);
    }
}

#[cfg(unix)]
mod unix {
    use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
    use std::process::{Command, Output};

    use super::*;

    /// Simulates into `out`, seen from `folder`, after the shell commands `setup`.
    fn simulate_after(setup: &str, folder: &Path, out: &str) -> Output {
        let script = format!("{setup}; exec \"$0\" simulate --out {out} --force --subjects 8 --vertices 1000");
        Command::new("sh").current_dir(folder).args(["-c", &script, env!("CARGO_BIN_EXE_longshape")]).output().unwrap()
    }

    /// Files stop at 10 or 20 kB, by shell: after the table, and in the first mesh. Writing more kills the process.
    const KILLED: &str = "ulimit -c 0; ulimit -f 20";
    /// The same, but the write fails as on a full disk.
    const DISK_FULL: &str = "trap '' XFSZ; ulimit -f 20";

    #[test]
    fn a_full_disk_is_an_error_that_changes_nothing() {
        let root = tempfile::tempdir().unwrap();
        save(&root.path().join("earlier"), false, &["summary.json", "maps/a.ply"]).unwrap();
        let before = contents(root.path());
        for (folder, out) in [("", "new"), ("", "earlier"), ("earlier", ".")] {
            let output = simulate_after(DISK_FULL, &root.path().join(folder), out);
            assert_eq!(output.status.code(), Some(1));
            assert!(String::from_utf8_lossy(&output.stderr).contains(".ply: File too large"), "{output:?}");
            assert_eq!(contents(root.path()), before);
            assert_eq!(listing(root.path()), ["earlier"]);
        }
    }

    #[test]
    fn killed_runs_leave_the_earlier_result_and_do_not_pile_up() {
        let root = tempfile::tempdir().unwrap();
        let out = root.path().join("out");
        assert_eq!(simulate_after(KILLED, root.path(), "out").status.code(), None);
        assert!(!out.exists());

        save(&out, false, &["summary.json"]).unwrap();
        let before = contents(&out);
        for _ in 0..3 {
            assert_eq!(simulate_after(KILLED, root.path(), "out").status.code(), None);
            assert_eq!(contents(&out), before);
            assert_eq!(listing(root.path()).len(), 2);
        }
        assert!(simulate_after("true", root.path(), "out").status.success());
        assert_eq!(listing(root.path()), ["out"]);
    }

    #[test]
    fn a_fit_that_is_killed_or_fills_the_disk_at_any_size_changes_neither_result_nor_input() {
        let folder = SmallStudy::new().write();
        folder.fit("shape ~ age + (1 | subject)", &[]);
        let before = contents(&folder.path(""));
        let fit = |setup: &str, out: &str| {
            let script = format!("{setup}; exec \"$0\" fit study.csv '{FORMULA}' --device cpu --force --out {out}");
            let mut shell = Command::new("sh");
            shell.current_dir(folder.path("")).args(["-c", &script, env!("CARGO_BIN_EXE_longshape")]).output().unwrap()
        };
        for blocks in [0, 1, 4, 16, 48] {
            for out in ["out", "new"] {
                assert_eq!(fit(&format!("ulimit -c 0; ulimit -f {blocks}"), out).status.code(), None);
                let mut after = contents(&folder.path(""));
                after.retain(|name, _| !name.to_string_lossy().starts_with(".longshape-partial-"));
                assert!(after == before);
                let full = fit(&format!("trap '' XFSZ; ulimit -f {blocks}"), out);
                let message = String::from_utf8_lossy(&full.stderr);
                assert_eq!((full.status.code(), message.matches("File too large").count()), (Some(1), 1), "{message}");
                assert!(contents(&folder.path("")) == before);
            }
        }
    }

    #[test]
    fn the_shell_keeps_its_current_folder_also_after_a_killed_run() {
        let root = tempfile::tempdir().unwrap();
        let inode = || root.path().metadata().unwrap().ino();
        let before = inode();
        assert_eq!(simulate_after(KILLED, root.path(), ".").status.code(), None);
        assert!(listing(root.path()).iter().all(|name| name.starts_with(".longshape-partial-")));
        assert!(simulate_after("true", root.path(), ".").status.success());
        assert_eq!((inode(), listing(root.path()).len()), (before, 5));
    }

    #[test]
    fn a_link_is_followed_and_stays_a_link() {
        let root = tempfile::tempdir().unwrap();
        let link = root.path().join("link");
        symlink("scratch/real", &link).unwrap();
        for (out, name) in [(link.join(""), "first"), (link.clone(), "second")] {
            save(&out, true, &[name]).unwrap();
            assert!(link.is_symlink());
            assert_eq!(listing(&root.path().join("scratch/real")), [".longshape-files", name]);
        }
    }

    #[test]
    fn a_private_folder_stays_private() {
        let root = tempfile::tempdir().unwrap();
        let out = root.path().join("out");
        fs::create_dir(&out).unwrap();
        fs::set_permissions(&out, fs::Permissions::from_mode(0o700)).unwrap();
        save(&out, false, &["a"]).unwrap();
        assert_eq!(out.metadata().unwrap().mode() & 0o777, 0o700);
    }
}
