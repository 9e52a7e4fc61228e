//! Sampling allocates nothing for each step.

use tercet_model::Target;
use tercet_model::lanes::OnLanes;
use tercet_nuts::Nuts;

use crate::densities::*;

fn allocations_for(density: &impl Target, draws: usize) -> u64 {
    let (mut batches, _) = Nuts::default().warm_up(density, &plan(1, 8, None)).unwrap();
    batches[0].sample(100, 1, |_, _| {}).unwrap();
    allocation_counter::measure(|| batches[0].sample(draws, 1, |_, _| {}).unwrap()).count_total
}

#[test]
fn a_long_round_allocates_no_more_than_a_short_one() {
    let density = Equicorrelated(12, 0.9);
    let (lanes, plain) = (OnLanes(density.clone()), scalar(density));
    assert_eq!(allocations_for(&lanes, 1000), allocations_for(&lanes, 10));
    assert_eq!(allocations_for(&plain, 1000), allocations_for(&plain, 10));
}
