# Stands in for a coding agent. Its first fix passes the test but is incomplete, as a hasty one would be.
write_duration() {
  printf '%s\n' '# Prints a number of seconds as minutes and seconds, such as 1:30.' 'duration() {' "  $1" '}' >duration.sh
}

if [ "$FLOW_ROUND" = 1 ]; then
  write_duration 'echo "$(($1 / 60)):$(($1 % 60))"'
  echo 'Take the seconds modulo 60, not 100'
else
  write_duration 'printf "%d:%02d\n" $(($1 / 60)) $(($1 % 60))'
  echo 'expect 65 1:05' >>test.sh
  echo 'Pad the seconds to two digits, and test that'
fi
