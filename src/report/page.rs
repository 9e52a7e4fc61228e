//! HTML in which markup comes only from literals and figures, and all other text is escaped.

use crate::plot::Figure;

#[derive(Default)]
pub(super) struct Page(String);

impl Page {
    pub fn markup(&mut self, markup: &'static str) -> &mut Self {
        self.0.push_str(markup);
        self
    }

    pub fn text(&mut self, text: &str) -> &mut Self {
        for letter in text.chars() {
            match letter {
                '&' => self.0.push_str("&amp;"),
                '<' => self.0.push_str("&lt;"),
                '>' => self.0.push_str("&gt;"),
                _ => self.0.push(if letter.is_control() { ' ' } else { letter }),
            }
        }
        self
    }

    /// A message, with what it has in backquotes set as code.
    pub fn prose(&mut self, message: &str) -> &mut Self {
        for (index, part) in message.split('`').enumerate() {
            let (open, close) = if index % 2 == 1 { ("<code>", "</code>") } else { ("", "") };
            self.markup(open).text(part).markup(close);
        }
        self
    }

    pub fn section(&mut self, title: &str, lead: &str) -> &mut Self {
        self.markup("\n<h2>").text(title).markup("</h2><p>").prose(lead).markup("</p>")
    }

    pub fn list(&mut self, items: impl IntoIterator<Item: ToString>) -> &mut Self {
        self.markup("<ul>");
        for item in items {
            self.markup("<li>").prose(&item.to_string());
        }
        self.markup("</ul>")
    }

    pub fn figure(&mut self, figure: &Figure) -> &mut Self {
        self.0.push_str(&figure.to_svg());
        self
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}
