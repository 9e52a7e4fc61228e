//! Sufficient statistics.

use proptest::prelude::*;
use tercet_model::conjugate::{Matrix, Moments};

use crate::common::*;

fn two_pass(rows: &[[f64; 3]], weights: &[f64]) -> ([f64; 3], Matrix) {
    let sum = |term: &dyn Fn(&[f64; 3]) -> f64| -> f64 {
        rows.iter().zip(weights).map(|(row, weight)| weight * term(row)).sum()
    };
    let mean = [0, 1, 2].map(|column| sum(&|row| row[column]) / sum(&|_| 1.0));
    let entry = |left: usize, right: usize| {
        sum(&|row| (row[left] - mean[left]) * (row[right] - mean[right]))
    };
    (mean, Matrix::from_fn(3, entry))
}

proptest! {
    #![proptest_config(seeded())]

    /// The rows are multiples of 2⁻¹⁰, so adding the shift is exact.
    #[test]
    fn merged_parts_match_two_passes_at_any_distance_from_zero(
        rows in prop::collection::vec(prop::array::uniform3(-5000..5000), 2..30),
        cuts in prop::array::uniform2(0..30usize),
        shift in prop::sample::select(vec![0.0, 1e9, -1e12]),
    ) {
        let rows: Vec<[f64; 3]> = rows.iter().map(|row| row.map(|value| f64::from(value) / 1024.0)).collect();
        let shifted: Vec<[f64; 3]> = rows.iter().map(|row| row.map(|value| value + shift)).collect();
        let (first, rest) = shifted.split_at(cuts[0].min(rows.len()));
        let (second, third) = rest.split_at(cuts[1].min(rest.len()));
        let mut merged = Moments::new(3).unwrap();
        for part in [third, first, second] {
            merged.merge(&Moments::from_rows(3, part).unwrap()).unwrap();
        }
        let (mean, scatter) = two_pass(&rows, &vec![1.0; rows.len()]);
        for moments in [merged, Moments::from_rows(3, &shifted).unwrap()] {
            prop_assert_eq!((moments.count(), moments.weight()), (rows.len(), rows.len() as f64));
            assert_close(&moments.mean(), &mean.map(|value| value + shift), 1e-13);
            assert_close(moments.scatter().as_slice(), scatter.as_slice(), 1e-13);
        }
    }
}

#[test]
fn weighted_rows_keep_their_likelihood_through_a_merge() {
    let weights = [0.3, 2.0, 5.0, 0.7];
    let mut parts = [Moments::new(3).unwrap(), Moments::new(3).unwrap()];
    for (index, row) in ROWS.iter().enumerate() {
        parts[index / 2].push_weighted(row, weights[index]).unwrap();
    }
    let [mut merged, second] = parts;
    merged.merge(&second).unwrap();
    let (mean, scatter) = two_pass(&ROWS, &weights);
    assert_close(&merged.mean(), &mean, 1e-14);
    assert_close(merged.scatter().as_slice(), scatter.as_slice(), 1e-14);

    let term = |value: f64, weight: f64| {
        0.5 * ((weight / std::f64::consts::TAU).ln() - weight * value * value)
    };
    let expected =
        ROWS.iter().zip(weights).flat_map(|(row, weight)| row.map(|value| term(value, weight)));
    let found = merged.expected_log_likelihood(
        &[0.0; 3],
        &Matrix::zeros(3),
        &Matrix::from_diagonal(&[1.0; 3]),
        0.0,
    );
    assert_close(&[found], &[expected.sum()], 1e-14);
}

#[test]
fn a_refused_row_or_merge_changes_nothing() {
    let mut moments = data();
    for row in [&[1.0, f64::NAN, 0.0][..], &[1.0, 2.0], &[0.0, 0.0, 1e200]] {
        assert!(moments.push(row).is_err());
    }
    assert!(moments.merge(&Moments::from_rows(3, [[0.0, 1e200, 0.0]]).unwrap()).is_err());
    assert!(moments.merge(&Moments::new(2).unwrap()).is_err());
    assert_eq!(
        (moments.count(), moments.mean(), moments.scatter()),
        (4, data().mean(), data().scatter())
    );

    // Each part's sum of squares fits in an f64, but not the two together.
    let mut wide = Moments::from_values(&[0.0, 8e153, -8e153]).unwrap();
    assert!(wide.merge(&wide.clone()).is_err());
    assert!(wide.push(&[1e154]).is_err());
}
