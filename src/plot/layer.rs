//! The marks that a panel can hold.

use super::axis::Extent;
use super::canvas::{Canvas, Pen, Point};

/// Colours that stay distinct under common colour blindness (Okabe and Ito's), and two neutrals.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names say it all")]
pub enum Color {
    Blue,
    Orange,
    Green,
    Red,
    Purple,
    Sky,
    Grey,
    Black,
}

impl Color {
    /// The colour for series number `index`; they repeat after six.
    pub fn series(index: usize) -> Self {
        [Self::Blue, Self::Orange, Self::Green, Self::Red, Self::Purple, Self::Sky][index % 6]
    }

    fn code(self) -> &'static str {
        match self {
            Self::Blue => "#0072b2",
            Self::Orange => "#e69f00",
            Self::Green => "#009e73",
            Self::Red => "#d55e00",
            Self::Purple => "#cc79a7",
            Self::Sky => "#56b4e9",
            Self::Grey => "#8c8c8c",
            Self::Black => "#000000",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Scatter,
    Markers,
    Line,
    /// A polygon.
    Band,
    /// A polygon that stands on zero.
    Histogram,
    Outline,
    /// Runs of three points: lower end, estimate and upper end.
    Intervals,
    /// Pairs of opposite corners.
    Cells,
    /// One point, whose other coordinate is NaN.
    Vertical,
    Horizontal,
}

/// One set of marks, blue unless [coloured](Self::color).
#[derive(Clone, Debug)]
#[must_use]
pub struct Layer {
    kind: Kind,
    points: Vec<Point>,
    /// The opacity of each cell.
    shades: Vec<f64>,
    color: Color,
    is_dashed: bool,
    is_faint: bool,
    pub(super) label: Option<String>,
}

impl Layer {
    fn new(kind: Kind, points: impl IntoIterator<Item = Point>) -> Self {
        let points = points.into_iter().collect();
        Self {
            kind,
            points,
            shades: Vec::new(),
            color: Color::Blue,
            is_dashed: false,
            is_faint: false,
            label: None,
        }
    }

    /// A cloud of small, translucent `(x, y)` points.
    pub fn scatter(points: impl IntoIterator<Item = (f64, f64)>) -> Self {
        Self::new(Kind::Scatter, points)
    }

    /// A few large, solid `(x, y)` points.
    pub fn markers(points: impl IntoIterator<Item = (f64, f64)>) -> Self {
        Self::new(Kind::Markers, points)
    }

    /// A line through `(x, y)` points.
    pub fn line(points: impl IntoIterator<Item = (f64, f64)>) -> Self {
        Self::new(Kind::Line, points)
    }

    /// The graph of `function` between two values of x.
    pub fn curve(from: f64, to: f64, function: impl Fn(f64) -> f64) -> Self {
        let grid = (0..=200).map(|step| from + (to - from) * f64::from(step) / 200.0);
        Self::line(grid.map(|x| (x, function(x))))
    }

    /// The region between two lines, from `(x, lower, upper)`.
    pub fn band(points: impl IntoIterator<Item = (f64, f64, f64)>) -> Self {
        let (lower, upper): (Vec<Point>, Vec<Point>) =
            points.into_iter().map(|(x, lower, upper)| ((x, lower), (x, upper))).unzip();
        Self::new(Kind::Band, lower.into_iter().chain(upper.into_iter().rev()))
    }

    /// A histogram of the finite `values`, scaled as a density, for linear axes.
    pub fn histogram(values: &[f64], bins: u16) -> Self {
        let finite = || values.iter().copied().filter(|value| value.is_finite());
        let (low, high) = (finite().fold(f64::NAN, f64::min), finite().fold(f64::NAN, f64::max));
        if low == high {
            Self::vertical(low)
        } else {
            Self::histogram_between(values, low, high, bins)
        }
    }

    /// As [`histogram`](Self::histogram), with bins from `low` to `high`. Values outside them count
    /// towards the total, so the area shown is their share of it.
    pub fn histogram_between(values: &[f64], low: f64, high: f64, bins: u16) -> Self {
        let bins = usize::from(bins.max(1));
        let width = (high - low) / bins as f64;
        let total = values.iter().filter(|value| value.is_finite()).count() as f64;
        let mut densities = vec![0.0; bins];
        for value in values.iter().filter(|value| (low..=high).contains(value)) {
            densities[(((value - low) / width) as usize).min(bins - 1)] += 1.0 / (width * total);
        }
        let edge = |bin: usize| low + width * bin as f64;
        let tops =
            (0..bins).flat_map(|bin| [bin, bin + 1].map(|side| (edge(side), densities[bin])));
        Self::new(Kind::Histogram, [(low, 0.0)].into_iter().chain(tops).chain([(high, 0.0)]))
    }

    /// Horizontal intervals with a dot at the estimate, from `(y, lower, estimate, upper)`. With
    /// [`Panel::rows`](super::Panel::rows) they make a forest plot.
    pub fn intervals(rows: impl IntoIterator<Item = (f64, f64, f64, f64)>) -> Self {
        let points = |(y, lower, estimate, upper)| [(lower, y), (estimate, y), (upper, y)];
        Self::new(Kind::Intervals, rows.into_iter().flat_map(points))
    }

    /// A heat map: unit squares about `(x, y)`, each shaded by a third value from 0 to 1.
    pub fn cells(cells: impl IntoIterator<Item = (f64, f64, f64)>) -> Self {
        let cell =
            |(x, y, shade): (f64, f64, f64)| ([(x - 0.5, y - 0.5), (x + 0.5, y + 0.5)], shade);
        let (corners, shades): (Vec<_>, _) = cells.into_iter().map(cell).unzip();
        Self { shades, ..Self::new(Kind::Cells, corners.concat()) }
    }

    /// A line across the panel at `x`.
    pub fn vertical(x: f64) -> Self {
        Self::new(Kind::Vertical, [(x, f64::NAN)])
    }

    /// A line across the panel at `y`.
    pub fn horizontal(y: f64) -> Self {
        Self::new(Kind::Horizontal, [(f64::NAN, y)])
    }

    /// Sets the colour.
    pub fn color(self, color: Color) -> Self {
        Self { color, ..self }
    }

    /// Draws a histogram or band as its edge alone, so that several can overlap.
    pub fn outline(self) -> Self {
        let is_filled = matches!(self.kind, Kind::Band | Kind::Histogram);
        Self { kind: if is_filled { Kind::Outline } else { self.kind }, ..self }
    }

    /// Dashes the lines.
    pub fn dashed(self) -> Self {
        Self { is_dashed: true, ..self }
    }

    /// Draws the lines thin, so that many can overlap.
    pub fn faint(self) -> Self {
        Self { is_faint: true, ..self }
    }

    /// Names the layer in the figure's legend, which lists each name once.
    pub fn label(self, label: impl Into<String>) -> Self {
        Self { label: Some(label.into()), ..self }
    }

    pub(super) fn extend_x(&self, extent: &mut Extent) {
        self.points.iter().for_each(|point| extent.include(point.0));
    }

    pub(super) fn extend_y(&self, extent: &mut Extent) {
        extent.is_grounded |= matches!(self.kind, Kind::Histogram | Kind::Outline);
        self.points.iter().for_each(|point| extent.include(point.1));
    }

    /// Draws in the frame between two corners, with `place` taking data to pixels.
    pub(super) fn draw(
        &self,
        canvas: &mut Canvas,
        frame: [Point; 2],
        place: impl Fn(Point) -> Point,
    ) {
        let points: Vec<Point> = self.points.iter().copied().map(place).collect();
        match self.kind {
            Kind::Vertical => {
                self.draw_pixels(canvas, &frame.map(|corner| (points[0].0, corner.1)))
            }
            Kind::Horizontal => {
                self.draw_pixels(canvas, &frame.map(|corner| (corner.0, points[0].1)))
            }
            _ => self.draw_pixels(canvas, &points),
        }
    }

    /// Draws a sample for the legend.
    pub(super) fn draw_key(&self, canvas: &mut Canvas, (x, y): Point) {
        let offsets: &[Point] = match self.kind {
            Kind::Scatter => &[(-6.0, 3.0), (-2.0, -1.0), (0.0, 3.0), (2.0, 0.0), (6.0, -3.0)],
            Kind::Markers => &[(0.0, 0.0)],
            Kind::Band | Kind::Histogram => &[(-9.0, 5.0), (-9.0, -5.0), (9.0, -5.0), (9.0, 5.0)],
            _ => &[(-11.0, 0.0), (0.0, 0.0), (11.0, 0.0)],
        };
        let points: Vec<Point> =
            offsets.iter().map(|offset| (x + offset.0, y + offset.1)).collect();
        self.draw_pixels(canvas, &points);
    }

    fn draw_pixels(&self, canvas: &mut Canvas, points: &[Point]) {
        let color = self.color.code();
        let pen = |width| Pen {
            color,
            width: if self.is_faint { 0.6 } else { width },
            is_dashed: self.is_dashed,
        };
        match self.kind {
            Kind::Scatter => canvas.dots(points, color, 3.0, 0.3),
            Kind::Markers => {
                canvas.dots(points, "#ffffff", 11.0, 1.0);
                canvas.dots(points, color, 8.0, 1.0);
            }
            Kind::Line => canvas.line(points, pen(2.0)),
            Kind::Outline | Kind::Vertical | Kind::Horizontal => canvas.line(points, pen(1.5)),
            Kind::Band => canvas.area(points, color, 0.22),
            Kind::Histogram => {
                canvas.area(points, color, 0.22);
                canvas.line(points, pen(1.1));
            }
            Kind::Cells => {
                let cells = points.as_chunks().0.iter().zip(&self.shades);
                for (&[from, to], shade) in cells.filter(|cell| *cell.1 >= 0.005) {
                    let opacity = (100.0 * shade.min(1.0)).round() / 100.0;
                    canvas.area(&[from, (from.0, to.1), to, (to.0, from.1)], color, opacity);
                }
            }
            Kind::Intervals => {
                for interval in points.chunks_exact(3) {
                    canvas.line(interval, pen(2.0));
                    canvas.dots(&interval[1..2], color, 7.0, 1.0);
                }
            }
        }
    }
}
