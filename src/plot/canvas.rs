//! Drawing in pixels on a kuva scene.

use kuva::backend::svg::SvgBackend;
pub(super) use kuva::render::render::TextAnchor as Anchor;
use kuva::render::render::{PathData, Primitive, Scene};

pub(super) type Point = (f64, f64);

/// How a path is stroked.
#[derive(Clone, Copy)]
pub(super) struct Pen {
    pub color: &'static str,
    pub width: f64,
    pub is_dashed: bool,
}

impl Pen {
    pub const fn solid(color: &'static str, width: f64) -> Self {
        Self { color, width, is_dashed: false }
    }
}

pub(super) struct Canvas(Scene);

impl Canvas {
    pub fn new() -> Self {
        let mut scene = Scene::new(0.0, 0.0);
        scene.font_family = Some("Helvetica, Arial, Liberation Sans, sans-serif".into());
        scene.text_color = Some("#222222".into());
        scene.background_color = Some("white".into());
        Self(scene)
    }

    pub fn finish(mut self, width: f64, height: f64) -> String {
        (self.0.width, self.0.height) = (width.ceil(), height.ceil());
        // Without a view box, a page that narrows the figure crops it.
        let opening = format!(r#"<svg viewBox="0 0 {} {}""#, self.0.width, self.0.height);
        SvgBackend::new().render_scene(&self.0).replacen("<svg", &opening, 1)
    }

    pub fn text(&mut self, at: Point, text: &str, size: u32, anchor: Anchor) {
        self.write(at, text, size, anchor, None, false);
    }

    pub fn heading(&mut self, at: Point, text: &str, size: u32) {
        self.write(at, text, size, Anchor::Middle, None, true);
    }

    pub fn upright_text(&mut self, at: Point, text: &str, size: u32) {
        self.write(at, text, size, Anchor::Middle, Some(-90.0), false);
    }

    fn write(
        &mut self,
        (x, y): Point,
        text: &str,
        size: u32,
        anchor: Anchor,
        rotate: Option<f64>,
        bold: bool,
    ) {
        // kuva escapes markup, but reads `$...$` as TeX and passes on characters that XML forbids.
        let is_forbidden = |character: char| {
            character.is_control() || matches!(character, '\u{fffe}' | '\u{ffff}')
        };
        let content = text.replace(is_forbidden, " ").replace('$', r"\$");
        self.0.add(Primitive::Text { x, y, content, size, anchor, rotate, bold, color: None });
    }

    /// Joins the points, breaking at any that is not finite.
    pub fn line(&mut self, points: &[Point], pen: Pen) {
        self.path(points.split(|point| !is_finite(point)).map(outline).collect(), pen, None);
    }

    /// Fills the polygon through the finite points.
    pub fn area(&mut self, points: &[Point], color: &'static str, opacity: f64) {
        let corners: Vec<Point> = points.iter().copied().filter(is_finite).collect();
        self.path(outline(&corners), Pen::solid(color, 0.0), Some(opacity));
    }

    /// Draws discs as strokes of no length, which take a fifth of the bytes that circles do.
    pub fn dots(&mut self, points: &[Point], color: &'static str, diameter: f64, opacity: f64) {
        let extra_attrs = Some(format!(r#"stroke-linecap="round" stroke-opacity="{opacity}""#));
        self.0.add(Primitive::GroupStart { transform: None, title: None, extra_attrs });
        // Dots of one path do not darken each other, so crowding shows only across paths.
        for chunk in points.chunks(100) {
            let dots = chunk.iter().filter(|point| is_finite(point));
            let path = dots.map(|(x, y)| format!("M{x:.1} {y:.1}h0")).collect();
            self.path(path, Pen::solid(color, diameter), None);
        }
        self.0.add(Primitive::GroupEnd);
    }

    fn path(&mut self, d: String, pen: Pen, fill_opacity: Option<f64>) {
        self.0.add(Primitive::Path(Box::new(PathData {
            d,
            fill: fill_opacity.map(|_| pen.color.into()),
            stroke: pen.color.into(),
            stroke_width: pen.width,
            opacity: fill_opacity,
            stroke_dasharray: pen.is_dashed.then(|| "6 4".into()),
        })));
    }

    /// Keeps what `draw` draws inside a rectangle.
    pub fn clipped(&mut self, (x, y): Point, (width, height): Point, draw: impl FnOnce(&mut Self)) {
        // Named for its geometry, so that figures inlined in one page cannot take each other's.
        let id = format!("clip-{x:.0}-{y:.0}-{width:.0}-{height:.0}");
        let shape =
            format!(r#"<rect x="{x:.1}" y="{y:.1}" width="{width:.1}" height="{height:.1}"/>"#);
        self.0.defs.push(format!(r#"<clipPath id="{id}">{shape}</clipPath>"#));
        self.0.elements.push(Primitive::ClipStart { x, y, width, height, id });
        draw(self);
        self.0.add(Primitive::ClipEnd);
    }
}

fn is_finite((x, y): &Point) -> bool {
    x.is_finite() && y.is_finite()
}

fn outline(points: &[Point]) -> String {
    let step = |(index, (x, y)): (usize, &Point)| {
        format!("{}{x:.1} {y:.1}", if index == 0 { 'M' } else { 'L' })
    };
    points.iter().enumerate().map(step).collect()
}

/// A generous estimate, since the reader's font is unknown.
pub(super) fn text_width(text: &str, size: u32) -> f64 {
    0.58 * f64::from(size) * text.chars().count() as f64
}
