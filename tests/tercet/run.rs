//! The run loop: settings, rounds, budgets, threads and failures.

use tercet::Warning;
use tercet::diagnostics::Undefined;
use tercet::engines::{Constants, HAMILTONIAN_STATISTICS};
use tercet::prelude::*;

use crate::scripted::{Chain, Scripted, autoregressive, normal, refused, scripted};

/// An engine that starts with whatever its function gives.
struct Starting<S>(fn(&Setup) -> Result<Start<S>, Error>);

impl<S: Sampler> Engine<()> for Starting<S> {
    type Sampler = S;

    fn start(&self, _: &(), setup: &Setup) -> Result<Start<S>, Error> {
        self.0(setup)
    }
}

/// This many chains, which push nothing.
struct Idle(usize);

impl Sampler for Idle {
    fn chains(&self) -> usize {
        self.0
    }

    fn advance(&mut self, _: usize, _: usize, _: &mut [Trace]) -> Result<(), Error> {
        Ok(())
    }
}

fn budget_is_spent(fit: &Fit) -> bool {
    fit.warnings().iter().any(|warning| matches!(warning, Warning::BudgetSpent { .. }))
}

#[test]
fn silly_settings_are_refused_before_any_work() {
    let run = || Run::new(Starting::<Idle>(|_| panic!("the engine was started")));
    for (name, run) in [
        ("chains", run().chains(0)),
        ("chains", run().chains(usize::MAX)),
        ("draws", run().draws(0)),
        ("draws", run().draws(usize::MAX)),
        ("thin", run().thin(0)),
        ("threads", run().threads(0)),
        ("warmup", run().warmup(usize::MAX)),
        ("budget", run().budget(0)),
        ("memory", run().memory(0)),
    ] {
        assert_eq!(refused(run.sample(&())), name);
    }
    assert_eq!(refused(Run::new(autoregressive(0, 0.0)).sample(&())), "names");
}

#[test]
fn fixed_draws_round_up_to_equal_chains_and_keep_every_thinned_state() {
    let clock = scripted(1, |chain| chain.values[0] = (100 * chain.index + chain.time + 1) as f64);
    let fit = Run::new(clock).chains(2).draws(5).thin(3).sample(&()).unwrap();
    assert_eq!(*fit.column("x1").unwrap(), [3.0, 6.0, 9.0, 103.0, 106.0, 109.0]);
    assert_eq!((fit.draws().get(1, 2), fit.draws().get(1, 3)), (Some(&[109.0][..]), None));
    assert_eq!(fit.check_times(), tercet::CheckTimes::default());
    assert!(matches!(fit.column("y"), Err(Error::UnknownName { .. })));
}

#[test]
fn a_default_run_stops_at_4000_draws_or_goes_on_until_its_checks_pass() {
    let quick = Run::new(autoregressive(3, 0.0)).seed(1).sample(&()).unwrap();
    assert!(quick.is_reliable() && quick.draws().total() == 4_000, "{}", quick.summary());

    // The ESS is a 39th of the draws, so 400 takes about 16,000.
    let slow = Run::new(autoregressive(3, 0.95)).seed(1).sample(&()).unwrap();
    assert!(
        slow.is_reliable() && (12_000..80_000).contains(&slow.draws().total()),
        "{}",
        slow.summary()
    );
    let at_once =
        Run::new(autoregressive(3, 0.95)).seed(1).draws(slow.draws().total()).sample(&()).unwrap();
    assert_eq!(slow.draws(), at_once.draws());
    assert_eq!(slow.summary().estimates(), at_once.summary().estimates());
}

#[test]
fn one_slow_value_among_many_keeps_the_run_going_and_its_place_in_the_summary() {
    let engine = scripted(400, |chain| {
        let slow = 0.9 * chain.values[381];
        chain.values.fill_with(|| normal(&mut chain.rng));
        chain.values[381] += slow;
    });
    let fit = Run::new(engine).seed(1).sample(&()).unwrap();
    assert!(fit.is_reliable() && fit.draws().total() > 4_000, "{}", fit.summary());
    assert_eq!(fit.summary().estimates(), Summary::of(fit.draws()).estimates());
}

#[test]
fn chains_that_never_agree_end_at_the_budget_with_their_draws() {
    let apart = scripted(1, |chain| chain.values[0] = normal(&mut chain.rng) + chain.index as f64);
    let fit = Run::new(apart).seed(1).budget(20_000).sample(&()).unwrap();
    assert_eq!(fit.draws().total(), 20_000);
    assert!(budget_is_spent(&fit) && matches!(fit.warnings()[0], Warning::HighRhat { .. }));
    assert!(fit.summary().to_string().contains("NOT RELIABLE"));
}

#[test]
fn a_run_short_of_memory_thins_unless_thinning_is_fixed() {
    let run = Run::new(autoregressive(2, 0.95)).seed(1).memory(5_000 * 2 * 8);
    let fit = run.sample(&()).unwrap();
    assert!(fit.is_reliable() && fit.thin() > 1 && fit.notes().len() == 1, "{}", fit.summary());
    assert!((4_000..=5_000).contains(&fit.draws().total()));
    let fixed = run.thin(1).sample(&()).unwrap();
    assert!(budget_is_spent(&fixed) && fixed.draws().total() == 5_000);

    let clock = scripted(1, |chain| chain.values[0] = chain.time as f64);
    let fit = Run::new(clock).memory(5_004 * 8).sample(&()).unwrap();
    let times = fit.column("x1").unwrap();
    let first = times.chains().next().unwrap();
    assert!(first.windows(2).all(|pair| pair[1] - pair[0] == fit.thin() as f64));
    assert!(
        budget_is_spent(&fit) && fit.draws().total() >= 4_000 && first[first.len() - 1] < 50_000.0
    );
}

#[test]
fn an_impossible_allocation_is_an_error() {
    let result = Run::new(autoregressive(100_000, 0.0)).draws(1_000_000_000).sample(&());
    assert!(matches!(result, Err(Error::OutOfMemory { .. })));
}

#[test]
fn draws_and_rounds_depend_on_the_seed_and_not_on_the_threads() {
    let run = Run::new(autoregressive(40, 0.9)).chains(5);
    let first = run.clone().threads(1).sample(&()).unwrap();
    for threads in [2, 8] {
        let again = run.clone().seed(first.seed()).threads(threads).sample(&()).unwrap();
        assert_eq!(again.draws(), first.draws(), "seed {}", first.seed());
        assert_eq!(again.summary().estimates(), first.summary().estimates());
    }
    assert_ne!(run.draws(5).sample(&()).unwrap().draws().get(0, 0), first.draws().get(0, 0));
}

#[test]
fn a_panic_names_its_chain_and_the_next_fit_works() {
    let fragile = scripted(1, |chain| assert!(chain.index < 2 || chain.time < 49, "call 50"));
    for threads in [1, 4] {
        let error = Run::new(&fragile).threads(threads).sample(&()).unwrap_err();
        assert_eq!(error.to_string(), "chain 3: the model or engine panicked: call 50");
    }
    let in_warm_up = Starting::<Idle>(|setup| {
        Ok(Start::new(vec!["x".into()], setup.each_chain(4, |_| panic!("early"))?))
    });
    let error = Run::new(in_warm_up).sample(&()).unwrap_err();
    assert!(
        error.to_string().starts_with("chain 1: ") && matches!(error.cause(), Error::Panic { .. })
    );
    let before_any_chain = Run::new(Starting::<Idle>(|_| panic!("at once"))).sample(&());
    assert!(matches!(before_any_chain, Err(Error::Panic { .. })));
    assert!(Run::new(autoregressive(1, 0.0)).seed(1).sample(&()).unwrap().is_reliable());
}

#[test]
fn an_engine_that_breaks_its_contract_gets_an_error() {
    let idle = || Run::new(Starting(|_| Ok(Start::new(vec!["x".into()], vec![Idle(8)]))));
    let message = |result: Result<Fit, Error>| result.unwrap_err().to_string();
    assert!(
        message(idle().sample(&())).starts_with("chains 1 to 8: the engine brought a chain to 0")
    );
    assert!(message(idle().chains(3).sample(&())).contains("8 chains where 3"));
    let growing = scripted(2, |chain| chain.values.resize(2 + chain.time / 10, 0.0));
    assert!(message(Run::new(growing).sample(&())).contains("named 2 values but pushed 3"));
    let empty = Starting::<Idle>(|_| Ok(Start::new(vec!["x".into()], Vec::new())));
    assert!(message(Run::new(empty).sample(&())).contains("no chain"));
    let twins = Starting(|_| Ok(Start::new(vec!["x".into(); 2], vec![Idle(1)])));
    assert!(matches!(Run::new(twins).sample(&()), Err(Error::DuplicateName { .. })));
}

#[test]
fn only_a_value_that_is_constant_by_construction_may_be_constant() {
    let reason = |constants, moving_chains: usize| {
        let transition = move |chain: &mut Chain| {
            chain.values[0] =
                if chain.index < moving_chains { normal(&mut chain.rng) } else { 0.0 };
        };
        let engine = Scripted { constants, ..scripted(2, transition) };
        let fit = Run::new(engine).seed(1).budget(8_000).sample(&()).unwrap();
        (fit.summary().get("x2").unwrap().undefined.unwrap(), fit.is_reliable())
    };
    let (excused, stuck) =
        ((Undefined::ConstantByConstruction, true), (Undefined::Constant, false));
    assert_eq!(reason(Constants::None, 4), stuck);
    assert_eq!(reason(Constants::Flagged(vec![false, true]), 4), excused);
    assert_eq!(reason(Constants::Flagged(vec![true, false]), 4), stuck);
    assert_eq!(reason(Constants::WhileChainsMove, 4), excused);
    assert_eq!(reason(Constants::WhileChainsMove, 3), stuck);
    assert_eq!(reason(Constants::WhileChainsMove, 0), stuck);
}

#[test]
fn divergences_depth_and_energy_each_fail_a_fit_that_mixes_well() {
    let warnings = |spoil: fn(&mut Chain)| {
        let transition = move |chain: &mut Chain| {
            chain.values[0] = normal(&mut chain.rng);
            chain.statistics[1] = normal(&mut chain.rng);
            spoil(chain);
        };
        let statistics = HAMILTONIAN_STATISTICS.map(String::from).to_vec();
        let engine = Scripted { statistics, ..scripted(1, transition) };
        Run::new(engine).seed(1).sample(&()).unwrap().warnings().to_vec()
    };
    assert_eq!(warnings(|chain| chain.statistics[6] = f64::from(chain.time == 7)), []);
    assert_eq!(
        warnings(|chain| chain.statistics[5] = f64::from(chain.time == 7)),
        [Warning::Divergences { count: 4, transitions: 4_000 }]
    );
    assert_eq!(
        warnings(|chain| chain.statistics[6] = f64::from(chain.time % 50 == 0)),
        [Warning::TreeDepth { count: 80, draws: 4_000 }]
    );
    let drifting = warnings(|chain| {
        chain.statistics[1] += f64::from(chain.index == 2) * chain.time as f64 / 50.0
    });
    assert!(matches!(drifting[..], [Warning::LowBfmi { chain: 2, .. }]), "{drifting:?}");
}
