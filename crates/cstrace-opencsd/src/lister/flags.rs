//! The command line of `trc_pkt_lister`, whose long flags have one dash.

use std::ffi::OsString;
use std::path::PathBuf;

use cstrace_decode::Checks;
use cstrace_decode::frames::Framing;

use crate::demux::Show;

/// The flags, explained.
pub const HELP: &str = "\
Lists a snapshot as OpenCSD's trc_pkt_lister does.

  -ss_dir DIR        the snapshot folder (default: the current folder)
  -ss_verbose        first list its sources, buffers and memory
  -src_name NAME     the buffer to list (default: the first)
  -multi_session     list every buffer, one after another
  -id N              list only this trace ID; can be repeated
  -decode            list the decoded elements as well as the packets
  -decode_only       list only the decoded elements
  -o_raw_packed      list the frames
  -o_raw_unpacked    list each trace ID's bytes in each frame
  -stats             end with the counts of bytes and bad packets
  -profile           count the elements instead of listing anything
  -src_addr_n        split ETE source address ranges at untaken branches
  -tpiu, -tpiu_hsync the frames come from a trace port
  -dstream_format    the frames come from a DSTREAM probe
  -aa64_opcode_chk   lose sync at an undefined instruction
  -direct_br_cond    lose sync when an unconditional direct branch is not taken
  -strict_br_cond    the same for every unconditional branch
  -range_cont        lose sync at an address that the path does not lead to
  -halt_err          fail at the first bad packet
  -logstdout, -logstderr
                     write there (default: standard output alone)
  -logfile           append to trc_pkt_lister.ppl
  -logfilename FILE  append to FILE
  -no_time_print, -test_waits N, -macc_cache_disable, -macc_cache_p_size N, -macc_cache_p_num N
                     accepted: there are no times, and the others never change a listing
";

/// What to list.
#[derive(Clone, Debug)]
pub struct Flags {
    pub(super) snapshot: PathBuf,
    pub(super) buffer: Option<String>,
    pub(super) all_buffers: bool,
    pub(super) ids: Vec<u8>,
    pub(super) packets: bool,
    pub(super) elements: bool,
    pub(super) split_source_ranges: bool,
    pub(super) framing: Option<Framing>,
    pub(super) checks: Checks,
    pub(super) show: Show,
    pub(super) stats: bool,
    pub(super) halts: bool,
    pub(super) is_muted: bool,
    pub(super) is_verbose: bool,
    pub(super) to_stdout: bool,
    pub(super) to_stderr: bool,
    pub(super) log_file: Option<PathBuf>,
    /// Whether only [`HELP`] is wanted.
    pub help: bool,
}

impl Flags {
    /// Whether the listing is added to a file.
    pub fn has_log_file(&self) -> bool {
        self.log_file.is_some()
    }

    /// Parses the words after the program's name.
    pub fn parse(words: impl IntoIterator<Item = OsString>) -> Result<Self, String> {
        let mut flags = Self {
            snapshot: ".".into(),
            buffer: None,
            all_buffers: false,
            ids: Vec::new(),
            packets: true,
            elements: false,
            split_source_ranges: false,
            framing: None,
            checks: Checks::NONE,
            show: Show::default(),
            stats: false,
            halts: false,
            is_muted: false,
            is_verbose: false,
            to_stdout: false,
            to_stderr: false,
            log_file: None,
            help: false,
        };
        let mut words = words.into_iter();
        while let Some(word) = words.next() {
            let word = word.to_string_lossy();
            let mut value = || words.next().ok_or_else(|| format!("{word} needs a value"));
            match &*word {
                "-ss_dir" => flags.snapshot = value()?.into(),
                "-src_name" => flags.buffer = Some(value()?.to_string_lossy().into()),
                "-multi_session" => flags.all_buffers = true,
                "-id" => {
                    flags.ids.push(cstrace_capture::parse_trace_id(&value()?.to_string_lossy())?)
                }
                "-decode" => flags.elements = true,
                "-decode_only" => (flags.elements, flags.packets) = (true, false),
                "-src_addr_n" => flags.split_source_ranges = true,
                "-tpiu" | "-tpiu_hsync" => flags.framing = flags.framing.or(Some(Framing::Port)),
                "-dstream_format" => flags.framing = Some(Framing::Dstream),
                "-aa64_opcode_chk" => flags.checks.opcodes = true,
                "-direct_br_cond" => flags.checks.direct_branches = true,
                "-strict_br_cond" => {
                    (flags.checks.direct_branches, flags.checks.indirect_branches) = (true, true);
                }
                "-range_cont" => flags.checks.addresses = true,
                "-halt_err" => flags.halts = true,
                "-o_raw_packed" => flags.show.packed = true,
                "-o_raw_unpacked" => flags.show.unpacked = true,
                "-stats" => flags.stats = true,
                "-profile" => flags.is_muted = true,
                "-ss_verbose" => flags.is_verbose = true,
                "-logstdout" => flags.to_stdout = true,
                "-logstderr" => flags.to_stderr = true,
                "-logfile" => _ = flags.log_file.get_or_insert("trc_pkt_lister.ppl".into()),
                "-logfilename" => flags.log_file = Some(value()?.into()),
                "-no_time_print" | "-macc_cache_disable" => {}
                "-test_waits" | "-macc_cache_p_size" | "-macc_cache_p_num" => _ = value()?,
                "-help" | "--help" | "-h" => flags.help = true,
                _ => return Err(format!("{word} is not a flag of the lister: try -help")),
            }
        }
        flags.to_stdout |= !flags.to_stderr && flags.log_file.is_none();
        Ok(flags)
    }
}
