//! Reads NSL-KDD's files as they are published (Tavallaee et al. 2009).

use std::path::{Path, PathBuf};

use super::frame::{Frame, Labels};
use super::tabular::{assemble, tables};
use super::{Column, Error, FILE_KEYS, Groups, Result, Source, Task};

/// NSL-KDD's columns: 41 features, the attack's name and how hard the row is to classify.
const COLUMNS: &str = "duration protocol_type service flag src_bytes dst_bytes land \
    wrong_fragment urgent hot num_failed_logins logged_in num_compromised root_shell su_attempted \
    num_root num_file_creations num_shells num_access_files num_outbound_cmds is_host_login \
    is_guest_login count srv_count serror_rate srv_serror_rate rerror_rate srv_rerror_rate \
    same_srv_rate diff_srv_rate srv_diff_host_rate dst_host_count dst_host_srv_count \
    dst_host_same_srv_rate dst_host_diff_srv_rate dst_host_same_src_port_rate \
    dst_host_srv_diff_host_rate dst_host_serror_rate dst_host_srv_serror_rate \
    dst_host_rerror_rate dst_host_srv_rerror_rate class difficulty";
const FEATURES: usize = 41;

/// Whether `path` is the set's own folder.
pub(super) fn is_folder(path: &Path) -> bool {
    published(path, "KDDTest+").is_some()
}

/// One of NSL-KDD's published files, if `folder` has it.
fn published(folder: &Path, stem: &str) -> Option<PathBuf> {
    let paths = ["txt", "txt.gz", "arff"].map(|kind| folder.join(format!("{stem}.{kind}")));
    paths.into_iter().find(|path| path.is_file())
}

pub(super) fn read(
    mut paths: Vec<PathBuf>,
    source: &Source,
    group: Option<&Column>,
) -> Result<Frame> {
    if source.label.is_some() || source.task == Task::Regression {
        return Err(Error::new("format", "NSL-KDD has its own label; remove `label` and `task`"));
    }
    let folder = paths[0].clone();
    if folder.is_dir() {
        let find = |stem| {
            published(&folder, stem)
                .ok_or_else(|| Error::in_file(&folder, format!("no {stem}.txt")))
        };
        paths[0] = find("KDDTrain+")?;
        if paths.len() == 1 {
            paths.push(find("KDDTest+")?);
        }
    }
    let mut tables = tables(&paths, source.header)?;
    for (table, key) in tables.iter_mut().zip(FILE_KEYS) {
        if !(FEATURES + 1..=FEATURES + 2).contains(&table.width) {
            let cause = format!("NSL-KDD has 42 or 43 columns, but this has {}", table.width);
            return Err(Error::in_file(&table.path, cause).about(key));
        }
        table.names = COLUMNS.split(' ').take(table.width).map(str::to_owned).collect();
        // The ARFF files declare 0-or-1 flags to be categories; both forms should read alike.
        table.declared.clear();
    }
    let mut frame = assemble(&tables, source, group, &[FEATURES + 1])?;
    let Labels::Classes(kinds) = frame.labels else {
        return Err(Error::in_file(&paths[0], "column 42 holds no attack names"));
    };
    let is_attack = |name: &String| !name.to_lowercase().starts_with("normal");
    let attacks: Vec<bool> = kinds.names.iter().map(is_attack).collect();
    if !attacks.contains(&false) {
        return Err(Error::in_file(&paths[0], "no row has the label `normal` in column 42"));
    }
    let ids = kinds.ids.iter().map(|&id| u32::from(attacks[id as usize])).collect();
    frame.labels = Labels::Classes(Groups { ids, names: vec!["normal".into(), "attack".into()] });
    frame.attacks = Some(kinds);
    Ok(frame)
}
