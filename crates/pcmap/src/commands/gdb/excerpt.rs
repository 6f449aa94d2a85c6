//! The source around a line, for `pcmap-list`.

use anstyle::Style;
use pcmap_core::Source;
use pcmap_core::internal::columns::clipped;
use pcmap_core::internal::{FrameExt, Span, limits, text};

use crate::render::{Screen, paint};

/// On each side.
const LINES: u32 = 4;

/// `None` unless the file is at hand as it was built.
pub fn excerpt(source: &Source, screen: Screen) -> Option<String> {
    let frame = source.lead_frame()?;
    let verified = frame.text.as_deref()?;
    let file = Span::open(frame.file.as_ref()).ok()?;
    let bytes = (file.len() <= limits::SOURCE_FILE_SIZE).then(|| file.bytes().ok())??;
    let content = text::decode(&bytes);
    let around = (1..).zip(content.lines()).filter(|(at, _)| frame.line.abs_diff(*at) <= LINES);
    let around = Vec::from_iter(around);
    // The resolver may have taken its text from a file in another folder.
    around.iter().find(|(at, line)| *at == frame.line && line.trim().starts_with(verified))?;
    let width = around.last()?.0.to_string().len();
    let row = |&(at, line): &(u32, &str)| {
        let (style, mark) =
            if at == frame.line { (screen.strong, "=>") } else { (Style::new(), "  ") };
        let row = format!("{mark} {at:width$}  {}", line.replace('\t', "    "));
        format!("  {}\n", paint(style, &clipped(row.trim_end(), screen.after(2).room())).trim_end())
    };
    let rows: String = around.iter().map(row).collect();
    Some(format!("\n  {}\n{rows}", paint(screen.faint, &frame.position(source.basis))))
}
