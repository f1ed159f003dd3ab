//! Reads small files whose right reading is known, and shares them out.

use std::io::Write;

use super::encoding::Scale;
use super::*;

const CLEAN: &str = "size,colour,class\n1.5,red,a\n2.5,blue,b\n3.5,red,a\n-4.5,blue,b\n5.5,red,a\n";

pub(super) struct Folder(tempfile::TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> String {
        let path = self.0.path().join(name);
        std::fs::write(&path, bytes).unwrap();
        path.to_str().unwrap().to_owned()
    }

    pub fn source(&self, name: &str, bytes: impl AsRef<[u8]>) -> Source {
        Source { source: self.write(name, bytes), ..Source::default() }
    }
}

fn read(text: impl AsRef<[u8]>) -> Result<Split> {
    load(&Folder::new().source("rows.csv", text), 1)
}

pub(super) fn features(data: &Dataset) -> Vec<f32> {
    let mut values = Vec::new();
    data.gather(&(0..data.len() as u32).collect::<Vec<_>>(), &mut values);
    values
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn a_table_as_people_save_it_reads_like_the_clean_one() {
    let clean = read(CLEAN).unwrap();
    let arff = "% note\n@RELATION r\n@attribute 'size' real\n@attribute colour {red, 'blue'}\n\
        @attribute class{a,b}\n@data\n1.5,red,a\n2.5, 'blue',b\n{0 3.5}\n-4.5,blue,b % x\n5.5,red,a";
    let utf16 = format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let texts = [
        CLEAN.replace(',', "\t"),
        CLEAN.replace(',', "  "),
        CLEAN.replace(',', " , "),
        CLEAN.replace(',', ";").replace('.', ","),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace('\n', ",\r\n\r\n"),
        CLEAN.replace("3.5,red", "35e-1,RED").replace("-4", "\u{2212}4"),
        format!("\u{feff}{CLEAN},,\n"),
        format!("Survey of 2024,,\nExported by,me\n\n{CLEAN}"),
        format!("sep=,\n{CLEAN}"),
        CLEAN.lines().map(|line| format!("0,{line}\n")).collect::<String>()[1..].to_owned(),
        arff.to_owned(),
    ];
    for bytes in texts.map(String::into_bytes).into_iter().chain([gzip(CLEAN.as_bytes()), utf16]) {
        assert_eq!(read(&bytes).as_ref(), Ok(&clean), "{}", String::from_utf8_lossy(&bytes));
    }
    assert_eq!(read(CLEAN.split_once('\n').unwrap().1).unwrap().train, clean.train);
}

#[test]
fn errors_name_the_line_the_column_and_the_cause() {
    let cases = [
        (
            CLEAN.replace("3.5", "\n\nabout 3"),
            "line 6, column \"size\": \"about 3\" is not a number",
        ),
        (CLEAN.replace("3.5", "1e300"), "line 4, column \"size\": the number is too large"),
        (CLEAN.replace("3.5,", ""), "line 4: this row has 2 cells, but the table has 3 columns"),
        (CLEAN.replace(",b\n", ",a\n"), "every row has \"a\" in column \"class\""),
        ("size,class\n".to_owned(), "no rows of data"),
        (String::new(), "no rows of data"),
        ((0..50).map(|i| format!("id{i},{i},c{}\n", i % 2)).collect(), "list it under `ignore`"),
        ((0..200).map(|i| format!("1,{i}\n")).collect(), "set task to \"regression\" or"),
    ];
    for (text, expected) in cases {
        let error = read(&text).unwrap_err().message;
        assert!(error.contains(expected), "{error}");
    }
    let folder = Folder::new();
    let label = Some(Column::Name("klass".into()));
    let error = load(&Source { label, ..folder.source("rows.csv", CLEAN) }, 1).unwrap_err();
    assert_eq!(error.key, "label");
    assert!(error.message.ends_with("did you mean \"class\"?"), "{error}");
}

#[test]
fn encoding_is_fitted_on_the_training_rows_alone() {
    let folder = Folder::new();
    let test = Some(folder.write("test.csv", "Y,Kind,X\n1.5,new,100\n3.5,b,?\n"));
    let source = folder.source("train.csv", "x,kind,y\n1,a,0.5\n3,b,2.5\n7,b,\n");
    let split = load(&Source { test, ..source }, 1).unwrap();
    assert_eq!(features(&split.train), [-1.0, 1.0, 0.0, 1.0, 0.0, 1.0]);
    assert_eq!(features(&split.test), [98.0, 0.0, 0.0, 0.0, 0.0, 1.0]);
    assert_eq!(split.test.targets(), &Targets::Real(vec![0.0, 2.0]));
    assert_eq!(split.encoding.unwrap().target, Some(Scale { offset: 1.5, divisor: 1.0 }));
    assert!(split.warnings[1].contains("line 4, column \"y\": rows without a label"));
    assert!(split.warnings[0].contains("predicting the last column, \"y\""));
    assert!(!split.seeded);
}

#[test]
fn the_digits_hold_out_a_fifth_of_each_class() {
    let split = load(&Source::default(), 1).unwrap();
    assert_eq!((split.train.len(), split.test.len()), (1438, 359));
    assert_eq!(split.train.shape(), Shape::image(8, 8, 1));
    assert_eq!(features(&split.train).into_iter().fold(0.0, f32::max), 1.0);
    for digit in 0..10 {
        let count = split.test.labels().unwrap().iter().filter(|&&label| label == digit).count();
        assert!((34..=37).contains(&count), "{count} of digit {digit}");
    }
    assert_ne!(split.test, load(&Source::default(), 2).unwrap().test);
}

#[test]
fn idx_folders_read_packed_or_not_and_damage_is_named() {
    let folder = Folder::new();
    let images = [0, 0, 8, 3, 0, 0, 0, 2, 0, 0, 0, 1, 0, 0, 0, 2, 0, 255, 255, 0];
    let labels = [0, 0, 8, 1, 0, 0, 0, 2, 1, 0];
    folder.write("train-images-idx3-ubyte.gz", gzip(&images));
    folder.write("train-labels.idx1-ubyte", labels);
    folder.write("t10k-images-idx3-ubyte", images);
    folder.write("t10k-labels-idx1-ubyte", labels);
    let source = Source { source: folder.0.path().to_str().unwrap().into(), ..Source::default() };
    let split = load(&source, 1).unwrap();
    assert_eq!(features(&split.train), [0.0, 1.0, 1.0, 0.0]);
    assert_eq!((split.test.labels(), split.encoding), (Some(&[1, 0][..]), None));

    let one_file = folder.source("t10k-labels-idx1-ubyte", labels);
    assert!(load(&one_file, 1).unwrap_err().message.ends_with("name its folder instead"));

    let huge = [&images[..4], &[255; 12]].concat();
    for (bytes, cause) in
        [(&images[..19], "cut short"), (&huge, "limit"), (b"<html>", "not an IDX")]
    {
        folder.write("t10k-images-idx3-ubyte", bytes);
        let error = load(&source, 1).unwrap_err().message;
        assert!(error.contains("t10k-images") && error.contains(cause), "{error}");
    }
}

/// An archive of `(name, dtype, Fortran order, shape, bytes)`, laid out as NumPy documents it.
pub(super) fn npz(arrays: &[(&str, &str, &str, &str, &[u8])]) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for (name, dtype, fortran, shape, bytes) in arrays {
        let header =
            format!("{{'descr': '{dtype}', 'fortran_order': {fortran}, 'shape': {shape}, }}\n");
        zip.start_file(format!("{name}.npy"), zip::write::SimpleFileOptions::default()).unwrap();
        let length = (header.len() as u16).to_le_bytes();
        zip.write_all(&[b"\x93NUMPY\x01\x00", &length[..], header.as_bytes(), bytes].concat())
            .unwrap();
    }
    zip.finish().unwrap().into_inner()
}

#[test]
fn npz_arrays_read_in_either_order_with_plain_or_one_hot_labels() {
    let floats: Vec<u8> = [1_f32, 2.0, 3.0, 4.0].iter().flat_map(|x| x.to_le_bytes()).collect();
    let bytes = npz(&[
        ("X_train", "<f4", "True", "(2, 2)", &floats),
        ("y_train", "|u1", "False", "(2,)", &[1, 0]),
        ("X_test", "<f4", "False", "(2, 2)", &floats),
        ("y_test", "|b1", "False", "(2, 2)", &[1, 0, 0, 1]),
    ]);
    let folder = Folder::new();
    let source = Source { scaling: Scaling::None, ..folder.source("set.npz", bytes) };
    let split = load(&source, 1).unwrap();
    assert_eq!(features(&split.train), [1.0, 3.0, 2.0, 4.0]);
    assert_eq!(features(&split.test), [1.0, 2.0, 3.0, 4.0]);
    assert_eq!(split.test.labels(), Some(&[0, 1][..]));

    let pickled = npz(&[("x", "|O", "False", "(2,)", &[])]);
    let error = load(&folder.source("set.npz", pickled), 1).unwrap_err().message;
    assert!(error.contains("array \"x\": cannot read dtype"), "{error}");
}

#[test]
fn npz_arrays_that_would_be_misread_are_refused() {
    let images = |name, dtype| (name, dtype, "False", "(2, 1, 1)", &[0_u8, 1][..]);
    let labels = |name| (name, "|u1", "False", "(2,)", &[1_u8, 0][..]);
    let words: Vec<u8> = "1.0nan".chars().flat_map(|c| u32::from(c).to_le_bytes()).collect();
    let x = images("x", "|u1");
    let y = labels("y");
    for (arrays, cause) in [
        (vec![x, y, images("x_test", "|u1")], "\"x_test\" needs labels in y_test"),
        (vec![x, y, images("x_test", "|b1"), labels("y_test")], "save both with one dtype"),
        (vec![x, ("y", "<U3", "False", "(2,)", &words)], "\"y\" has no label at index 1"),
    ] {
        let error = load(&Folder::new().source("set.npz", npz(&arrays)), 1).unwrap_err().message;
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn nsl_kdd_keeps_attack_names_and_drops_the_difficulty() {
    let row = |name: &str| format!("0,tcp,http,SF{},{name},21\n", ",1".repeat(37));
    let folder = Folder::new();
    folder.write("KDDTrain+.txt", row("normal") + &row("smurf"));
    folder.write("KDDTest+.txt", row("apache2") + &row("normal"));
    let source = Source { source: folder.0.path().to_str().unwrap().into(), ..Source::default() };
    let split = load(&source, 1).unwrap();
    assert_eq!((split.test.labels(), split.test.shape().size()), (Some(&[1, 0][..]), 41));
    let [_, test] = split.attacks.unwrap();
    assert_eq!(test.names[test.ids[0] as usize], "apache2");

    folder.write("KDDTrain+.txt", row("0") + &row("1"));
    folder.write("KDDTest+.txt", row("0") + &row("1"));
    assert!(load(&source, 1).unwrap_err().message.contains("no row has the label `normal`"));
}

fn refusal(text: impl AsRef<[u8]>) -> String {
    read(text).unwrap_err().message
}

fn warnings(text: impl AsRef<[u8]>) -> String {
    read(text).unwrap().warnings.join("\n")
}

/// A table of `count` rows below `header`.
fn table(header: &str, count: usize, row: impl FnMut(usize) -> String) -> String {
    [header.to_owned()].into_iter().chain((0..count).map(row)).collect::<Vec<_>>().join("\n")
}

#[test]
fn a_quote_that_would_swallow_rows_is_refused_or_reported() {
    let with = |second: &str| {
        CLEAN.replace("2.5,blue", "2.5,\"blue").replace("3.5,red", &format!("3.5,{second}"))
    };
    assert!(
        refusal(with("\"red\""))
            .contains("line 3: a quote opens here, and the next one, on line 4")
    );
    assert!(warnings(with("red\"")).contains("line 3: a quote here makes one cell"));
    let semicolons = with("red").replace(',', ";").replace('.', ",");
    assert!(refusal(semicolons).contains("line 3: a quote opens here and is never closed"));

    let two_lines = CLEAN.replace("2.5,blue", "2.5,\"light\n\"\"blue\"\"\"");
    assert_eq!(warnings(&two_lines), "");
    assert!(refusal(two_lines.replace("3.5", "x")).contains("line 5, column \"size\""));
}

#[test]
fn nothing_in_a_table_is_passed_over_in_silence() {
    let rows = CLEAN.split_once('\n').unwrap().1;
    assert!(
        warnings(format!("red,a\n{rows}"))
            .contains("line 1: all down to here is taken for a title")
    );
    let unnamed = CLEAN.replace("size", "");
    assert!(warnings(&unnamed).contains("a first column with no name is left out"));
    let kept = Source { keep: vec![Column::Number(1)], ..Source::default() };
    let folder = Folder::new();
    let kept = Source { source: folder.write("rows.csv", unnamed), ..kept };
    assert_eq!(load(&kept, 1).unwrap().train, read(CLEAN).unwrap().train);
    assert!(
        warnings(CLEAN.replace("colour", "target")).contains("column \"class\", not \"target\"")
    );

    let counting = read(table("0,1,2,3", 10, |row| format!("0,1,2,{}", 3 + row % 2))).unwrap();
    assert_eq!(counting.train.len() + counting.test.len(), 10);
    assert!(counting.warnings[0].contains("line 1: this row counts from 0"));

    let twice = folder.source("twice.csv", CLEAN.replace("colour", "size"));
    let twice = Source { ignore: vec![Column::Name("size".into())], ..twice };
    assert!(load(&twice, 1).unwrap_err().message.contains("columns 1 and 2 are both called"));

    let damaged = [b"\xef\xbb\xbf", CLEAN.as_bytes(), b"6.5,r\xe9d,a\n"].concat();
    assert!(refusal(damaged).contains("line 7: this is not UTF-8"));
    let thousands = CLEAN.replace(',', ";").replace("3.5", "3,500");
    assert!(refusal(thousands).contains("\"3,500\" seems to have a thousands separator"));
    let all =
        |cell: &str| table("x;label", 10, |row| format!("{}{cell};c{}", 1 + row % 3, row % 2));
    for cell in [",869.2", ".869,2", "\u{a0}869", ",000,000"] {
        assert!(refusal(all(cell)).contains("thousands separator"), "{cell}");
    }
    for cell in ["92.168.100.101", ".2.3", " to 100"] {
        assert_eq!(read(all(cell)).unwrap().train.shape().size(), 3, "{cell} is a category");
    }
}

#[test]
fn labels_that_are_equal_as_numbers_are_one_class() {
    let labels = ["1", "1.0", "+1", "1e0", "01", "0", "-0", "0.0", "2,0", "2"];
    let split = read(table("x;label", 20, |row| format!("{};{}", row % 3, labels[row % 10])));
    assert_eq!(split.unwrap().train.class_names().len(), 3);

    let floats: Vec<u8> = [0_f32, -0.0, 1.0, 1.0].iter().flat_map(|x| x.to_le_bytes()).collect();
    let bytes = npz(&[
        ("x", "|u1", "False", "(4,)", &[1, 2, 3, 4]),
        ("y", "<f4", "False", "(4,)", &floats),
    ]);
    assert_eq!(
        load(&Folder::new().source("set.npz", bytes), 1).unwrap().train.class_names(),
        ["0", "1"]
    );
}

#[test]
fn idx_labels_counted_from_one_make_no_empty_class() {
    let folder = Folder::new();
    folder.write("train-images-idx3-ubyte", [0, 0, 8, 2, 0, 0, 0, 5, 0, 0, 0, 1, 1, 2, 3, 4, 5]);
    folder.write("train-labels-idx1-ubyte", [0, 0, 8, 1, 0, 0, 0, 5, 1, 10, 2, 2, 10]);
    let source = Source { source: folder.0.path().to_str().unwrap().into(), ..Source::default() };
    assert_eq!(load(&source, 1).unwrap().train.class_names(), ["1", "2", "10"]);
}

/// The readings are Weka 3.6.14's, and so are the refusals but the last, where it drops the `2`.
#[test]
fn arff_is_tokenized_as_weka_does() {
    let folder = Folder::new();
    let arff = |rows: &str| {
        let header = "@relation r\n@attribute n integer [1,9]\n@attribute s string\n\
                      @attribute c {NA '?' \"a b\", 1, 1.0}\n@data ";
        Table::read(folder.write("rows.arff", format!("{header}{rows}")).as_ref())
    };
    for (row, cells) in [
        ("1,,x \t NA", ["1", "x", "NA"]),
        ("?,'50% {a}','?' % note", ["?", "50% {a}", "'?'"]),
        (r#"2,'it\'s\t\101\\',"a b",{1}"#, ["2", "it's\tA\\", "a b"]),
        ("{1 x}", ["0", "x", "NA"]),
        ("{0 3 1 x 2 1.0},", ["3", "x", "1.0"]),
    ] {
        let table = arff(row).unwrap();
        assert_eq!([0, 1, 2].map(|column| table.category(0, column)), cells);
    }
    for (row, cause) in [
        ("1,x,na", "\"na\" is not a declared value of \"c\""),
        ("1,,NA", "this row has 2 values"),
        ("1,x,a b", "this row has 4 values"),
        ("{0 1, 0 2}", "index 0 is repeated"),
        ("{3 1}", "\"3\" is not an attribute's index"),
        ("{0 1", "is not closed"),
        ("{0 1} 2", "expected the end of the line"),
    ] {
        let error = arff(row).unwrap_err().message;
        assert!(error.contains("line 5: ") && error.contains(cause), "{error}");
    }
}

#[test]
fn what_arff_declares_beats_any_guess() {
    let arff = |kind: &str| {
        let header =
            format!("@relation r\n@attribute x {kind}\n@attribute class {{NA,1,1.0}}\n@data");
        table(&header, 12, |row| format!("{},{}", row % 2, ["NA", "1", "1.0"][row % 3]))
    };
    let split = read(arff("string")).unwrap();
    assert_eq!(split.train.class_names(), ["1", "1.0", "NA"]);
    assert_eq!(split.train.shape().size(), 2, "digits in a string are categories");
    assert!(
        refusal(arff("real").replace("\n0,", "\nlow,").replace("\n1,", "\nhigh,"))
            .contains("\"low\" is not a number")
    );
    assert!(refusal(arff("date yyyy")).contains("dates are not read as numbers"));
    assert!(refusal(arff("real {0.5}")).contains("line 2: this attribute has the weight"));
}

#[test]
fn a_column_that_gives_the_label_away_is_refused() {
    let class = |row: usize| row * 3 / 600;
    let leaks: [(&dyn Fn(usize) -> String, &str); 4] = [
        (&|row| (1000 + row + row / 3).to_string(), "it numbers the rows"),
        (&|row| (10 * class(row)).to_string(), "it has one value in each class"),
        (&|row| format!("k{}{}", class(row), row % 2), "each of its values goes with one class"),
        (&|row| format!("k{}", class(row.max(2) % 599)), "each of its values goes with one class"),
    ];
    for (leak, cause) in leaks {
        // 7 and 600 have no common factor, so this shuffles the rows.
        let row = |line| line * 7 % 600;
        let text = table("x,leak,label", 600, |line| {
            format!("{},{},c{}", line % 11, leak(row(line)), class(row(line)))
        });
        let error = refusal(text);
        assert!(
            error.contains(&format!("column \"leak\" gives the label away, as {cause}")),
            "{error}"
        );
    }
    let copy = table("price,label", 30, |row| format!("{row}.5,{row}.5"));
    assert!(refusal(copy).contains("the two are equal in every row"));
    let small = table("kind,label", 20, |row| format!("k{0},c{0}", row % 2));
    assert!(warnings(small).contains("column \"kind\" may give the label away"));

    let labels: Vec<u8> = (0..60).map(|row| row % 2).collect();
    let bytes =
        npz(&[("x", "|u1", "False", "(60, 1)", &labels), ("y", "|u1", "False", "(60,)", &labels)]);
    let folder = Folder::new();
    let source = folder.source("set.npz", bytes);
    assert!(load(&source, 1).unwrap_err().message.contains("set `keep = [1]`"));
    assert!(load(&Source { keep: vec![Column::Number(1)], ..source }, 1).is_ok());
}

#[test]
fn honest_columns_are_never_taken_for_leaks() {
    use rand::RngExt;
    for seed in 0..200 {
        let rng = &mut stream(seed, 0);
        let rows = rng.random_range(20..300);
        let classes = rng.random_range(2..6);
        let rare = rng.random_range(0.1..1.0);
        let text = table("id,apart,count,colour,label", rows, |row| {
            let class = match row {
                ..10 => row % classes,
                _ if rng.random_bool(rare) => rng.random_range(0..classes),
                _ => 0,
            };
            // These two tell the classes apart without fail.
            let apart = class as f64 + rng.random_range(0.0..0.5);
            let count = 100 * class + row % 7;
            format!("{row},{apart},{count},k{},c{class}", rng.random_range(0..12))
        });
        assert!(!warnings(text).contains("label away"), "seed {seed}");
    }
}

#[test]
fn an_archive_reports_infinities_and_the_arrays_that_it_leaves_out() {
    let floats: Vec<u8> = [1.0, f32::INFINITY, 3.0].iter().flat_map(|x| x.to_le_bytes()).collect();
    let x = |name| (name, "<f4", "False", "(3,)", &floats[..]);
    let y = |name| (name, "|u1", "False", "(3,)", &[0_u8, 1, 0][..]);
    let folder = Folder::new();
    let source =
        folder.source("set.npz", npz(&[x("x"), y("y"), x("x_test"), y("y_test"), x("x_val")]));
    let split = load(&Source { scaling: Scaling::None, ..source }, 1).unwrap();
    assert_eq!(features(&split.train), [1.0, 2.0, 3.0]);
    assert!(
        split.warnings[0].contains("\"x\", index 1: infinities are read as missing values (1 in")
    );
    assert!(split.warnings[2].ends_with("these arrays are not used: x_val"));

    let long = npz(&[("x", "|u1", "False", "(2,)", &[1, 2, 3])]);
    let error = load(&folder.source("set.npz", long), 1).unwrap_err().message;
    assert!(error.contains("longer than its header says"), "{error}");
}
