//! The decoders against what the real CLIs printed.

use std::path::Path;

use super::*;

const CLIS: [(&str, Format); 6] = [
    ("claude", Format::Claude),
    ("codex", Format::Codex),
    ("gemini", Format::Gemini),
    ("kimi", Format::Kimi),
    ("opencode", Format::Opencode),
    ("pi", Format::Pi),
];

/// Its name, format, standard output, standard error and exit code.
type Transcript = (String, Format, Vec<u8>, String, Option<i32>);

fn transcripts() -> Vec<Transcript> {
    let mut all = Vec::new();
    for (cli, format) in CLIS {
        let dir = Path::new(env!("CARGO_MANIFEST_DIR"))
            .join("tests/transcripts")
            .join(cli);
        for path in dir
            .read_dir()
            .unwrap()
            .map(|entry| entry.unwrap().path())
            .filter(|path| path.extension().unwrap() == "exit")
        {
            let read = |extension| {
                std::fs::read_to_string(path.with_extension(extension)).unwrap_or_default()
            };
            let name = format!("{cli}/{}", path.file_stem().unwrap().display());
            all.push((
                name,
                format,
                read("stdout").into_bytes(),
                read("stderr"),
                read("exit").trim().parse().ok(),
            ));
        }
    }
    all.sort_by(|left, right| left.0.cmp(&right.0));
    all
}

fn decode(format: Format, stream: &[u8], chunk: usize) -> Decoder {
    let mut decoder = Decoder::new(format);
    stream.chunks(chunk).for_each(|chunk| decoder.feed(chunk));
    decoder.end_line();
    decoder
}

#[test]
fn every_transcript_is_judged_as_recorded() {
    let judged = transcripts()
        .into_iter()
        .map(|(name, format, stdout, stderr, exit_code)| {
            let decoder = decode(format, &stdout, usize::MAX);
            let (told, usage) = (&decoder.told, decoder.told.usage(Usage::default()));
            let outcome = decoder.judge(exit_code, &stderr, &[]).map_or_else(
                || {
                    format!(
                        "ok {:?}, {}+{} tokens, session {}",
                        told.reply,
                        usage.input_tokens,
                        usage.output_tokens,
                        told.session.is_some()
                    )
                },
                |failure| text::headline(&failure.to_string(), 110),
            );
            format!(
                "{name}: {outcome}{}\n",
                told.denials
                    .iter()
                    .map(|denial| format!(" [denied {denial}]"))
                    .collect::<String>()
            )
        });
    insta::assert_snapshot!(judged.collect::<String>());
}

#[test]
fn a_stream_decodes_the_same_however_it_is_cut() {
    for (name, format, stdout, ..) in transcripts() {
        for chunk in [1, 7, 500] {
            assert_eq!(
                decode(format, &stdout, chunk).told,
                decode(format, &stdout, usize::MAX).told,
                "{name}"
            );
        }
    }
}

#[test]
fn a_stream_that_is_cut_before_its_closing_event_never_succeeds() {
    for (name, format, stdout, ..) in transcripts()
        .into_iter()
        .filter(|(name, ..)| name.ends_with("/tool-call"))
    {
        let reply = stdout
            .windows(14)
            .position(|window| window == b"Wrote made.txt")
            .unwrap();
        assert!(
            decode(format, &stdout[..reply], usize::MAX)
                .judge(Some(0), "", &[])
                .is_some(),
            "{name}"
        );
    }
}

proptest::proptest! {
    #![proptest_config(crate::mangle::config(10))]

    #[test]
    fn a_damaged_stream_also_decodes_the_same_however_it_is_cut(edits in crate::mangle::edits(), chunk in 1..300_usize) {
        for (name, format, stdout, ..) in transcripts() {
            let stream = crate::mangle::apply(&String::from_utf8_lossy(&stdout), &edits);
            let [cut, whole] = [chunk, usize::MAX].map(|chunk| decode(format, stream.as_bytes(), chunk).told);
            assert_eq!(cut, whole, "{name}");
            whole.usage(Usage::default()).add(cut.usage(Usage::default()));
        }
    }
}
