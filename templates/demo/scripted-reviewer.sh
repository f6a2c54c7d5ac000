# Stands in for a reviewer. It tries a case that the test leaves out.
. ./duration.sh

if [ "$(duration 65)" = 1:05 ]; then
  echo '{"verdict": "approve", "summary": "Seconds are padded now, and the test covers it."}'
else
  echo '{"verdict": "request_changes", "summary": "The test passes, but single-digit seconds are wrong.",'
  echo ' "findings": [{"severity": "major", "file": "duration.sh", "line": 3,'
  echo "  \"message\": \"65 seconds gives $(duration 65), not 1:05. Pad the seconds, and add a test.\"}]}"
fi
