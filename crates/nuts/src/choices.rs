//! The random choices of a transition.

use rand::{Rng, RngExt};
use rand_distr::StandardNormal;
use tercet_model::lanes::{Mask, Wide};
use tercet_model::random::Stream;
use tercet_model::{LANES, Lanes};

use crate::layout::{LaneSet, Layout, lanes_in};

/// A question that the tree asks at most once a step.
#[derive(Clone, Copy)]
pub(crate) enum Question {
    /// Does the newest state become its subtree's candidate?
    Leaf,
    /// Does the finished subtree's candidate become the proposal?
    Subtree,
    /// Does the next doubling go the other way?
    Reverse,
}

/// Answers the tree's questions: at random when sampling, and by script when they are enumerated.
pub(crate) trait Choices {
    /// The lanes among `lanes` that say yes, each with probability `min(1, weight / total)`.
    fn choose<R: Wide>(
        &mut self,
        question: Question,
        lanes: LaneSet,
        weight: R,
        total: R,
    ) -> LaneSet;
}

/// One stream for each chain of a batch.
#[derive(Debug)]
pub(crate) struct Dice {
    pub streams: Vec<Stream>,
    /// A uniform number for each question.
    uniforms: [Lanes; 3],
}

impl Dice {
    pub fn new(streams: Vec<Stream>) -> Self {
        Self { streams, uniforms: [Lanes::ZERO; 3] }
    }

    /// Draws this step's answers. An idle chain draws nothing, so its draws do not depend on its
    /// neighbours.
    #[inline(always)]
    pub fn roll(&mut self, layout: Layout, lanes: LaneSet) {
        let mut words = [0_u64; LANES];
        for (chain, (word, stream)) in words.iter_mut().zip(&mut self.streams).enumerate() {
            if lanes >> chain & 1 != 0 {
                *word = stream.next_u64();
            }
        }
        if layout.is_spread {
            words = [words[0]; LANES];
        }
        // One word answers all three: 32 bits, 31 bits and 1 bit, each at its cell's midpoint.
        for (uniforms, (shift, bits)) in self.uniforms.iter_mut().zip([(32, 32), (1, 31), (0, 1)]) {
            for (uniform, word) in uniforms.0.iter_mut().zip(words) {
                let cell = (word >> shift) & ((1 << bits) - 1);
                *uniform = (f64::from(cell as u32) + 0.5) / (1_u64 << bits) as f64;
            }
        }
    }

    /// Draws a standard normal momentum for the chains in `lanes`.
    #[inline(always)]
    pub fn refresh(&mut self, layout: Layout, lanes: LaneSet, momentum: &mut [Lanes]) {
        let values = Lanes::flatten_mut(momentum);
        for chain in lanes_in(layout.chains_of(lanes)) {
            let stream = &mut self.streams[chain];
            for index in 0..layout.dim {
                values[chain + index * layout.stride()] = stream.sample(StandardNormal);
            }
        }
    }
}

impl Choices for Dice {
    #[inline(always)]
    fn choose<R: Wide>(
        &mut self,
        question: Question,
        lanes: LaneSet,
        weight: R,
        total: R,
    ) -> LaneSet {
        lanes & (R::load(&self.uniforms[question as usize]) * total).less(weight).bits()
    }
}

#[cfg(test)]
mod tests {
    use tercet_model::lanes::{Kernel, Level};
    use tercet_model::random::{Purpose, stream};

    use super::*;

    /// Counts each of the eight joint answers of the first two lanes. The third is idle.
    struct Tally<'a>(&'a mut Dice);

    impl Kernel for Tally<'_> {
        type Output = [f64; 8];

        fn run<R: Wide>(self) -> [f64; 8] {
            let mut counts = [0.0; 8];
            for _ in 0..20_000 {
                self.0.roll(Layout { dim: 1, chains: 3, is_spread: false }, 0b011);
                let asked = [
                    (Question::Leaf, 0.9, 3.0),
                    (Question::Subtree, 4.0, 5.0),
                    (Question::Reverse, 1.0, 2.0),
                ];
                let answers = asked.map(|(question, weight, total)| {
                    self.0.choose(question, 0b011, R::splat(weight), R::splat(total))
                });
                assert!(answers.iter().all(|&lanes| lanes < 0b100));
                for lane in 0..2 {
                    counts[(0..3)
                        .map(|index| usize::from(answers[index] >> lane & 1) << index)
                        .sum::<usize>()] += 1.0;
                }
            }
            counts
        }
    }

    #[test]
    fn answers_are_independent_with_the_right_chances_and_an_idle_chain_draws_nothing() {
        let mut dice = Dice::new((0..3).map(|chain| stream(1, Purpose::Chain, chain)).collect());
        for (answers, count) in Level::best().run(Tally(&mut dice)).into_iter().enumerate() {
            let chances = [0.3, 0.8, 0.5].into_iter().enumerate();
            let chance: f64 = chances
                .map(|(index, yes)| if answers >> index & 1 == 1 { yes } else { 1.0 - yes })
                .product();
            // Fair dice exceed |z| = 4.5 in any of the eight cells for 1 seed in 18,000.
            assert!(
                (count - 4e4 * chance).abs() < 4.5 * (4e4 * chance * (1.0 - chance)).sqrt(),
                "{answers}: {count}"
            );
        }
        assert_eq!(dice.streams[2].get_word_pos(), 0);
    }
}
