//! Deep trees stop exactly where the textbook recursion does.

use rand::RngExt;
use rand_distr::StandardNormal;
use tercet_model::lanes::{Kernel, Level};
use tercet_model::random::{Purpose, stream};

use super::*;

const DEPTH: usize = 7;
const STEP: f64 = 0.11;
/// The precisions of a normal whose oscillations make turns at every level.
const PRECISIONS: [f64; 3] = [0.05, 1.0, 40.0];

/// A position and a momentum.
type Phase = [[f64; 3]; 2];

fn leapfrog([position, momentum]: Phase, step: f64) -> Phase {
    let kick =
        |x: [f64; 3], p: [f64; 3]| [0, 1, 2].map(|i| p[i] - 0.5 * step * PRECISIONS[i] * x[i]);
    let halfway = kick(position, momentum);
    let position = [0, 1, 2].map(|i| position[i] + step * halfway[i]);
    [position, kick(position, halfway)]
}

/// Whether a block, in the order of time, has turned at its top level.
fn turned(block: &[Phase], unchecked_size: usize) -> bool {
    let (last, middle) = (block.len() - 1, block.len() / 2);
    (block.len() == 2 || block.len() > unchecked_size)
        && [(0, last), (0, middle), (middle - 1, last)].iter().any(|&(from, to)| {
            let along = |end: usize| {
                (0..3).map(move |i| (block[to][0][i] - block[from][0][i]) * block[end][1][i])
            };
            along(from).sum::<f64>() < 0.0 || along(to).sum::<f64>() < 0.0
        })
}

fn is_valid(block: &[Phase], unchecked_size: usize) -> bool {
    let halves = || block.chunks(block.len() / 2).all(|half| is_valid(half, unchecked_size));
    block.len() == 1 || halves() && !turned(block, unchecked_size)
}

/// The last state of the last valid subtree. Bit `k` of `reversals` turns round after doubling `k`.
fn textbook(start: Phase, reversals: u32, unchecked_size: usize) -> [f64; 3] {
    let (mut tree, mut draw, mut is_forward) = (vec![start], start[0], true);
    for doubling in 0..DEPTH {
        let (end, step) = if is_forward { (tree[tree.len() - 1], STEP) } else { (tree[0], -STEP) };
        let states = std::iter::successors(Some(end), |&state| Some(leapfrog(state, step)));
        let mut subtree: Vec<Phase> = states.skip(1).take(tree.len()).collect();
        let newest = subtree[subtree.len() - 1][0];
        if !is_forward {
            subtree.reverse();
        }
        if !is_valid(&subtree, unchecked_size) {
            break;
        }
        (tree, draw) =
            (if is_forward { [tree, subtree] } else { [subtree, tree] }.concat(), newest);
        if turned(&tree, unchecked_size) {
            break;
        }
        is_forward ^= reversals >> doubling & 1 == 1;
    }
    draw
}

/// Always takes the newest state.
struct Newest(u32);

impl Choices for Newest {
    fn choose<R: Wide>(&mut self, question: Question, lanes: LaneSet, _: R, _: R) -> LaneSet {
        if !matches!(question, Question::Reverse) || lanes == 0 {
            return lanes;
        }
        let reverses = self.0 & 1 == 1;
        self.0 >>= 1;
        if reverses { lanes } else { 0 }
    }
}

struct Transition<'a>(&'a mut Tree, Phase, Newest);

impl Kernel for Transition<'_> {
    type Output = ();

    fn run<R: Wide>(self) {
        let Self(tree, start, mut choices) = self;
        let evaluate = |tree: &mut Tree| {
            let [_, position, gradient] = tree.front();
            (0..3).for_each(|i| gradient[0][i] = -PRECISIONS[i] * position[0][i]);
            Lanes::splat((0..3).map(|i| 0.5 * gradient[0][i] * position[0][i]).sum())
        };
        let [momentum, position, _] = tree.front();
        position[0].0[..3].copy_from_slice(&start[0]);
        momentum[0].0[..3].copy_from_slice(&start[1]);
        let log_density = evaluate(tree);
        tree.place(log_density);
        tree.begin::<R>(LaneSet::MAX);
        while tree.active != 0 {
            tree.ask::<R>();
            let log_density = evaluate(tree);
            tree.tell(R::load(&log_density), &mut choices);
        }
    }
}

#[test]
fn trees_of_every_depth_stop_where_the_recursion_does() {
    let mut tree = Tree::new(Layout { dim: 3, chains: 1, is_spread: true }, DEPTH);
    tree.step_size = Lanes::splat(STEP);
    let (mut rng, mut depths) = (stream(1, Purpose::Validation, 0), [0; DEPTH + 1]);
    for case in 0..3000 {
        let mut normal = || rng.sample::<f64, _>(StandardNormal);
        let start =
            [PRECISIONS.map(|precision| normal() / precision.sqrt()), [0; 3].map(|_| normal())];
        let reversals = rng.random();
        tree.unchecked_size = [1, 1, 4, 8][case % 4];
        Level::best().run(Transition(&mut tree, start, Newest(reversals)));
        let expected = textbook(start, reversals, tree.unchecked_size);
        assert!((0..3).all(|i| (tree.point()[0][i] - expected[i]).abs() < 1e-9), "case {case}");
        depths[tree.statistics(0).depth as usize] += 1;
    }
    assert!(depths[1..].iter().all(|&count| count > 0), "{depths:?}");
}
