package main

func Example() {
	main()
	// Output:
	// p1 is for the worker with partition 2
	// p0 is green tea
	// p4 is a kettle
	// p6 is not in the catalog
}
