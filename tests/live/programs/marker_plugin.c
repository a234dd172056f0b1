/* A library that marker_functions opens in mid-run. */
long plugin_work(long value)
{
	return value * value;
}
