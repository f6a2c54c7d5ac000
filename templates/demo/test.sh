. ./duration.sh

expect() {
  [ "$(duration "$1")" = "$2" ] || { echo "duration $1 gives $(duration "$1"), not $2"; exit 1; }
}

expect 45 0:45
expect 90 1:30
