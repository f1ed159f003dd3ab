//! Users' and public data, from the file to a trained model.

use std::path::PathBuf;

use edgetwin::learn::data::{self, Format, Source};
use edgetwin::{Edgetwin, RunOptions, RunStatus, Summary};

fn train(scenario: &str) -> Summary {
    let edgetwin = Edgetwin::new();
    let options = RunOptions { threads: Some(1), ..RunOptions::default() };
    let summary =
        edgetwin.run(&edgetwin.parse(scenario).unwrap().scenario, &options).unwrap().summary;
    assert_eq!(summary.status, RunStatus::Completed, "{summary:?}");
    summary
}

fn public(path: &str) -> String {
    let folder = std::env::var_os("EDGETWIN_DATA").expect("EDGETWIN_DATA names the public data");
    PathBuf::from(folder).join(path).to_str().unwrap().to_owned()
}

#[test]
fn a_regression_with_categories_and_gaps_trains_with_a_device_for_each_site() {
    let mut table = "Site;Area;Garden;Price\n".to_owned();
    for row in 0..300 {
        let area = 40 + row * 37 % 100;
        let garden = row % 2;
        let shown = if row % 100 == 7 { "NA".to_owned() } else { area.to_string() };
        let price = 3000 * area + 50_000 * garden;
        table += &format!("site {};{shown};{};{price},5\n", row % 5, ["no", "yes"][garden]);
    }
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("homes.csv");
    std::fs::write(&path, table).unwrap();
    let summary = train(&format!(
        "data = {{ source = {path:?}, label = 'price', partition.column = 'site' }}\nmodel.layers = []"
    ));
    assert_eq!(summary.agents, 5 + 4 + 1);
    assert!(summary.metrics["federation.loss"] < 0.05, "{summary:?}");
}

#[test]
#[ignore = "needs EDGETWIN_DATA"]
fn wisdm_trains_as_published_with_a_device_for_each_person() {
    let path = public("wisdm/WISDM_ar_v1.1_transformed.arff");
    let summary = train(&format!(
        "data = {{ source = {path:?}, ignore = ['UNIQUE_ID'], partition.column = 'user' }}\n\
         stop.rounds = 50"
    ));
    assert_eq!(summary.agents, 36 + 4 + 1);
    // Always answering "walking" scores 38%.
    assert!(summary.metrics["federation.accuracy"] > 0.7, "{summary:?}");
}

#[test]
#[ignore = "needs EDGETWIN_DATA"]
fn nsl_kdd_reads_alike_from_text_and_arff() {
    let [text, arff] = ["txt", "arff"].map(|kind| {
        let source = public(&format!("nsl-kdd/KDDTrain+_20Percent.{kind}"));
        let test = Some(public(&format!("nsl-kdd/KDDTest+.{kind}")));
        data::load(&Source { source, test, format: Format::NslKdd, ..Source::default() }, 1)
            .unwrap()
    });
    assert_eq!((&text.train, &text.test), (&arff.train, &arff.test));
    let attacks = text.test.labels().unwrap().iter().sum::<u32>();
    assert_eq!((text.train.len(), text.test.len(), attacks), (25_192, 22_544, 12_833));
}

#[test]
#[ignore = "needs EDGETWIN_DATA"]
fn mnist_has_its_published_first_labels() {
    let split = data::load(&Source { source: public("mnist"), ..Source::default() }, 1).unwrap();
    assert_eq!((split.train.len(), split.test.len()), (60_000, 10_000));
    assert_eq!(split.train.labels().unwrap()[..5], [5, 0, 4, 1, 9]);
    assert_eq!(split.test.labels().unwrap()[..5], [7, 2, 1, 0, 4]);
}

#[test]
#[ignore = "needs EDGETWIN_DATA"]
fn no_column_of_the_public_tables_is_taken_for_the_label() {
    for (path, format, classes) in [
        ("nsl-kdd", Format::Auto, 2),
        ("nsl-kdd/KDDTest+.txt", Format::NslKdd, 2),
        ("nsl-kdd/KDDTest+.arff", Format::Auto, 2),
        ("wisdm/WISDM_ar_v1.1_transformed.arff", Format::Auto, 6),
    ] {
        let source = Source { source: public(path), format, ..Source::default() };
        let split = data::load(&source, 1).unwrap();
        assert_eq!((split.train.outputs(), split.warnings), (classes, vec![]), "{path}");
    }
}
