//! One pair of axes.

use super::axis::{Axis, Extent};
use super::canvas::{Anchor, Canvas, Pen, Point, text_width};
use super::layer::Layer;

const GRID: Pen = Pen::solid("#e8e8e8", 1.0);
const SPINE: Pen = Pen::solid("#555555", 1.0);

/// One pair of axes and what is drawn on them.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Panel {
    title: String,
    x_label: String,
    y_label: String,
    x: Extent,
    y: Extent,
    layers: Vec<Layer>,
}

impl Panel {
    /// An empty panel under `title`, which may be empty.
    pub fn new(title: impl Into<String>) -> Self {
        Self { title: title.into(), ..Self::default() }
    }

    /// Draws `layer` over the earlier ones.
    pub fn layer(mut self, layer: Layer) -> Self {
        self.layers.push(layer);
        self
    }

    /// Names the horizontal axis.
    pub fn x_label(self, label: impl Into<String>) -> Self {
        Self { x_label: label.into(), ..self }
    }

    /// Names the vertical axis.
    pub fn y_label(self, label: impl Into<String>) -> Self {
        Self { y_label: label.into(), ..self }
    }

    /// Makes the horizontal axis logarithmic.
    pub fn log_x(mut self) -> Self {
        self.x.is_log = true;
        self
    }

    /// Makes the vertical axis logarithmic.
    pub fn log_y(mut self) -> Self {
        self.y.is_log = true;
        self
    }

    /// Fixes the horizontal range, which otherwise covers every layer.
    pub fn x_range(mut self, left: f64, right: f64) -> Self {
        self.x.limits = Some((left, right));
        self
    }

    /// Fixes the vertical range, which otherwise covers every layer.
    pub fn y_range(mut self, bottom: f64, top: f64) -> Self {
        self.y.limits = Some((bottom, top));
        self
    }

    /// Puts the horizontal ticks at these values.
    pub fn x_ticks(mut self, values: impl IntoIterator<Item = f64>) -> Self {
        self.x.ticks = Some(values.into_iter().map(|value| (value, value.to_string())).collect());
        self
    }

    /// Makes the vertical axis a list of named rows: y = 0 at the top, then 1, 2 and so on.
    pub fn rows(mut self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        let ticks: Vec<_> =
            (0u32..).map(f64::from).zip(names.into_iter().map(Into::into)).collect();
        self.y.limits = Some((ticks.len() as f64 - 0.4, -0.6));
        self.y.ticks = Some(ticks);
        self
    }

    pub(super) fn layers(&self) -> &[Layer] {
        &self.layers
    }

    pub(super) fn x_extent(&self) -> Extent {
        let mut extent = self.x.clone();
        self.layers.iter().for_each(|layer| layer.extend_x(&mut extent));
        extent
    }

    pub(super) fn y_extent(&self) -> Extent {
        let mut extent = self.y.clone();
        self.layers.iter().for_each(|layer| layer.extend_y(&mut extent));
        extent
    }

    /// The room that the vertical axis needs for its labels.
    pub(super) fn left_margin(&self, y_axis: &Axis) -> f64 {
        let ticks = y_axis.ticks.iter().map(|tick| text_width(&tick.1, 11)).fold(0.0, f64::max);
        ticks + if self.y_label.is_empty() { 16.0 } else { 36.0 }
    }

    pub(super) fn draw(
        &self,
        canvas: &mut Canvas,
        corner: Point,
        (width, height): Point,
        left_margin: f64,
        (x_axis, y_axis): (&Axis, &Axis),
    ) {
        let left = corner.0 + left_margin.min(0.6 * width);
        let right = (corner.0 + width - 18.0).max(left);
        let top = corner.1 + if self.title.is_empty() { 10.0 } else { 28.0 };
        let bottom =
            (corner.1 + height - if self.x_label.is_empty() { 26.0 } else { 44.0 }).max(top);
        let across = |x| left + (right - left) * x_axis.fraction(x);
        let down = |y| bottom - (bottom - top) * y_axis.fraction(y);

        for (value, label) in &x_axis.ticks {
            let x = across(*value);
            canvas.line(&[(x, top), (x, bottom)], GRID);
            canvas.text((x, bottom + 15.0), label, 11, Anchor::Middle);
        }
        for (value, label) in &y_axis.ticks {
            let y = down(*value);
            canvas.line(&[(left, y), (right, y)], GRID);
            canvas.text((left - 6.0, y + 4.0), label, 11, Anchor::End);
        }
        canvas.clipped((left, top), (right - left, bottom - top), |canvas| {
            for layer in &self.layers {
                layer.draw(canvas, [(left, top), (right, bottom)], |(x, y)| (across(x), down(y)));
            }
        });
        canvas.line(&[(left, top), (left, bottom), (right, bottom)], SPINE);
        canvas.heading((left.midpoint(right), top - 9.0), &self.title, 13);
        canvas.text((left.midpoint(right), bottom + 33.0), &self.x_label, 12, Anchor::Middle);
        canvas.upright_text((corner.0 + 18.0, top.midpoint(bottom)), &self.y_label, 12);
    }
}
