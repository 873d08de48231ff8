"""From a long recording's subtitles, speech or transcript to its cuts. Nothing here touches storage."""
