package main

func Example() {
	main()
	// Output:
	// Ada has ordered a kettle
}
