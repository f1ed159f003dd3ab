//! Shares a known table out in every way.

use std::collections::BTreeSet;

use super::*;

const BY_USER: Partition = Partition::Column(Column::Number(2));

/// 1,000 training rows: 100 of each of 10 classes, among 4 users.
fn thousand() -> Split {
    let rows: String = (0..1250).map(|i| format!("{i},{},{}\n", i % 4, i % 10)).collect();
    let source = format!("x,user,class\n{rows}");
    let folder = tests::Folder::new();
    load_grouped(&folder.source("rows.csv", source), BY_USER.column(), 1).unwrap()
}

fn among(devices: usize, samples_per_device: Option<usize>) -> Dealing {
    Dealing { devices, samples_per_device, ..Dealing::default() }
}

fn class_counts(data: &Split, rows: &[u32]) -> [usize; 10] {
    let mut counts = [0; 10];
    rows.iter().for_each(|&row| counts[data.train.labels().unwrap()[row as usize] as usize] += 1);
    counts
}

fn classes(data: &Split, rows: &[u32]) -> usize {
    class_counts(data, rows).iter().filter(|&&count| count > 0).count()
}

#[test]
fn every_partition_uses_every_row_exactly_once() {
    let data = thousand();
    assert_eq!(data.train.shape().size(), 1, "the group is not a feature");
    let cases = [
        (Partition::Iid, 100, None, 5.0..8.0),
        (Partition::Iid, 100, Some(10), 5.0..8.0),
        (Partition::Dirichlet(0.01), 100, None, 0.1..0.7),
        (Partition::Dirichlet(1e-6), 100, Some(10), 1.0..1.01),
        (Partition::Dirichlet(1e6), 100, None, 9.9..10.1),
        (Partition::Shards(2), 100, None, 1.7..2.01),
        (Partition::Classes(3), 100, None, 3.0..3.001),
        (Partition::Classes(1), 100, Some(10), 1.0..1.001),
        (Partition::Quantity(1e6), 100, None, 5.0..8.0),
        (BY_USER, 4, None, 5.0..5.01),
    ];
    for (partition, devices, each, mean_classes) in cases {
        let shares = partition.assign(&data, among(devices, each), 7).unwrap();
        let mut rows: Vec<u32> = (0..devices).flat_map(|d| shares.rows(d).into_owned()).collect();
        rows.sort_unstable();
        assert!(rows.into_iter().eq(0..1000), "{partition:?}");
        let seen: usize = (0..devices).map(|device| classes(&data, &shares.rows(device))).sum();
        assert!(mean_classes.contains(&(seen as f64 / devices as f64)), "{partition:?}: {seen}");
    }
}

#[test]
fn a_fleet_that_outnumbers_the_rows_reuses_them() {
    let data = thousand();
    let shares = Partition::Shards(2).assign(&data, among(1_000_000, Some(6)), 1).unwrap();
    let rows = shares.rows(999_999);
    assert_eq!((rows.len(), classes(&data, &rows)), (6, 2));
    assert_eq!(rows, shares.rows(999_999));
    assert_ne!(rows, shares.rows(999_998));
}

#[test]
fn a_device_has_the_class_of_its_number_and_exactly_as_many_as_asked() {
    let data = thousand();
    for each in [None, Some(9), Some(500)] {
        let shares = Partition::Classes(3).assign(&data, among(25, each), 1).unwrap();
        for device in 0..25 {
            let rows = shares.rows(device);
            assert_eq!(classes(&data, &rows), 3);
            assert!(class_counts(&data, &rows)[device % 10] > 0);
            assert!(each.is_none_or(|each| rows.len() == each));
        }
    }
    let shares = Partition::Classes(10).assign(&data, among(4, None), 1).unwrap();
    assert_eq!(class_counts(&data, &shares.rows(3)), [25; 10], "a class is split equally");
}

#[test]
fn quantities_have_the_mean_and_variance_of_a_dirichlet() {
    // Besides its first row, each of n devices has a share of r rows with variance
    // r² (n - 1) / (n² (n alpha + 1)). As n grows with r / n fixed, that nears (r / n)² / alpha.
    let data = thousand();
    for (devices, each, seeds, variance) in [
        (10, None, 2000, 990.0 * 990.0 * 9.0 / (100.0 * 6.0)),
        (20_000, Some(100), 1, 99.0 * 99.0 / 0.5),
    ] {
        let mut counts = Vec::new();
        for seed in 0..seeds {
            let shares =
                Partition::Quantity(0.5).assign(&data, among(devices, each), seed).unwrap();
            assert_eq!(shares.rows(3).len(), shares.count(3));
            counts.extend((0..devices).map(|device| shares.count(device) as f64));
        }
        assert!(counts.iter().all(|&count| count >= 1.0));
        let mean = counts.iter().sum::<f64>() / 20_000.0;
        let spread = counts.iter().map(|count| (count - mean).powi(2)).sum::<f64>() / 20_000.0;
        assert!((mean - 100.0).abs() < 5.0, "{mean}");
        assert!((spread / variance - 1.0).abs() < 0.15, "{spread}, not {variance}");
    }
}

#[test]
fn training_rows_test_rows_and_validation_rows_never_meet() {
    let data = thousand();
    let partitions = [
        Partition::Iid,
        Partition::Dirichlet(0.5),
        Partition::Shards(2),
        Partition::Classes(2),
        Partition::Quantity(0.5),
        BY_USER,
    ];
    for partition in partitions {
        for (devices, each) in [(4, None), (4, Some(20)), (400, Some(20))] {
            let dealing = Dealing {
                validation_share: 0.1,
                device_test_share: 0.2,
                held_out_share: 0.25,
                ..among(devices, each)
            };
            let shares = partition.assign(&data, dealing, 1).unwrap();
            assert_eq!(class_counts(&data, shares.validation()), [10; 10]);
            assert_eq!((0..devices).filter(|&d| shares.is_held_out(d)).count(), devices / 4);
            let mut trained = BTreeSet::new();
            let mut tested = BTreeSet::new();
            for device in 0..devices {
                let rows = shares.rows(device);
                let tests = shares.test_rows(device);
                let all = rows.len() + tests.len();
                assert_eq!(rows.len(), shares.count(device));
                assert_eq!(rows.is_empty(), shares.is_held_out(device), "{partition:?}");
                assert!(rows.is_empty() || (tests.len() as f64 - 0.2 * all as f64).abs() < 1.0);
                assert!(each.is_none() || all == 20 || partition == Partition::Quantity(0.5));
                trained.extend(rows.iter().copied());
                tested.extend(tests.iter().copied());
            }
            assert!(trained.is_disjoint(&tested), "{partition:?}");
            let on_devices = &trained | &tested;
            assert!(shares.validation().iter().all(|row| !on_devices.contains(row)));
            let uses_all = each.is_none() && partition != Partition::Classes(2);
            assert!(!uses_all || on_devices.len() == 900, "{partition:?}");
        }
    }
}

#[test]
fn a_devices_test_rows_are_of_its_own_classes() {
    let data = thousand();
    for each in [None, Some(200)] {
        let dealing = Dealing { device_test_share: 0.3, ..among(10, each) };
        let shares = Partition::Classes(2).assign(&data, dealing, 1).unwrap();
        for device in 0..10 {
            assert_eq!(
                classes(&data, &[shares.rows(device), shares.test_rows(device)].concat()),
                2
            );
        }
    }
}

#[test]
fn validation_leaves_each_group_a_row() {
    let dealing = Dealing { validation_share: 0.999, ..among(4, None) };
    let shares = BY_USER.assign(&thousand(), dealing, 1).unwrap();
    assert_eq!([0, 1, 2, 3].map(|device| shares.count(device)), [1; 4]);
}

#[test]
fn what_cannot_be_shared_out_is_refused_under_its_key() {
    let data = thousand();
    let refusal = |partition: Partition, dealing| {
        let error = partition.assign(&data, dealing, 1).unwrap_err();
        format!("{}: {error}", error.key)
    };
    for (partition, devices, each, expected) in [
        (Partition::Iid, 2000, None, "1000 training rows are too few for 2000 devices"),
        (BY_USER, 16, None, "set devices.count to 4"),
        (Partition::Classes(0), 4, None, "from 1 to the data's 10, not 0"),
        (Partition::Classes(11), 4, None, "from 1 to the data's 10, not 11"),
        (Partition::Classes(3), 4, Some(2), "2 samples cannot cover 3 classes"),
        (Partition::Classes(2), 500, None, "a class has fewer rows"),
        (Partition::Quantity(f64::NAN), 4, None, "quantity must be from"),
    ] {
        let error = refusal(partition, among(devices, each));
        assert!(error.starts_with("partition: ") && error.contains(expected), "{error}");
    }
    let four = among(4, None);
    for (dealing, expected) in [
        (Dealing { validation_share: 1.0, ..four }, "validation_share: must be"),
        (Dealing { validation_share: 1e-9, ..four }, "validation_share: is so small"),
        (Dealing { device_test_share: f64::NAN, ..four }, "device_test_share: must be"),
        (Dealing { device_test_share: 0.5, ..among(1000, None) }, "device_test_share: no device"),
        (Dealing { device_test_share: 0.5, ..among(4, Some(1)) }, "device_test_share: a device"),
        (Dealing { held_out_share: 0.1, ..four }, "held_out_share: is so small"),
        (Dealing { held_out_share: 0.9, ..four }, "held_out_share: takes all of the 4 devices"),
    ] {
        let error = refusal(Partition::Iid, dealing);
        assert!(error.starts_with(expected), "{error}");
    }
}
